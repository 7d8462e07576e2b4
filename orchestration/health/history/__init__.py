"""What Upkeep remembers of its runs, and for how long it keeps its own data."""
