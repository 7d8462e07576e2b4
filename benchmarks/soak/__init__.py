"""Workers under faults, and a reconciliation of what receivers saw with what the tables say."""
