"""The console: pages that the server renders from what the core answers."""
