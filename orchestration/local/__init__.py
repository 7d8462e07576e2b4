"""What runs on one machine without setup: embedded PostgreSQL, the dev stack, the demo."""
