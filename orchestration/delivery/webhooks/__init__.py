"""Retries the webhook dispatches in `dispatch_errors`."""
