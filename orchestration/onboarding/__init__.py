"""Drafts settings from what a database holds."""
