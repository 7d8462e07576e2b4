"""Values as a drafted settings file writes them."""

import json


def as_toml(value: object) -> str:
    """For text and lists of text, which TOML writes as JSON does."""
    return json.dumps(value, ensure_ascii=False)
