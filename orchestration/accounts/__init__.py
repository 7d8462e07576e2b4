"""Accounts, their sessions, and API tokens."""
