"""Whether all is well: checks, status, metrics and doctor."""
