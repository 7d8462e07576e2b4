"""Searching, grouping and summing up what the duties have stored, for people to read."""
