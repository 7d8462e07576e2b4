"""Drains the outbox: mail, Telegram, Slack and webhooks."""
