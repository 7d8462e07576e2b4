"""Looks for what a request has missed. Nothing here takes the data map's word for it."""
