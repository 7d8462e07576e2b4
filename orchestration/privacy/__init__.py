"""Requests about one person: finding their rows, handing them over, and erasing them."""
