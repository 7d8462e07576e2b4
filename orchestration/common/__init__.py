"""Small helpers that any package may use. They know nothing of settings or the database."""
