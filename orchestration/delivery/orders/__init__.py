"""Restarts failed orders, on an outside order service or on Upkeep's own ledger."""
