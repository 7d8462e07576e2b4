"""Files that keep the rows which a rule has deleted."""
