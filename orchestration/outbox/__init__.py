"""Queues messages in the caller's transaction. `notifications` sends them."""

from orchestration.outbox.alerts import Alert, queue_alerts
from orchestration.outbox.messages import Message, queue

__all__ = ["Alert", "Message", "queue", "queue_alerts"]
