"""Drafts the data map. All guessing by names is here, and a person reads the result."""
