"""The HTTP API. Routes parse, call a duty, and answer."""
