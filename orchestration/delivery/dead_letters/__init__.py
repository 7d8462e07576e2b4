"""One queue for what would not go through. Each duty supplies how its kind is resolved."""
