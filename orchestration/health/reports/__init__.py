"""The compliance report: what the duties did, the requests, and a record of processing."""
