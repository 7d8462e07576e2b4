"""Sends webhooks, orders and messages. They share pauses and dead letters."""
