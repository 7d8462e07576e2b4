"""What the person gets: the access file, and a letter."""
