"""Times and names, as a page shows them."""

from datetime import UTC, datetime

from orchestration.common.wording import counted
from orchestration.console.advice import for_console

_LABELS = {
    "outbox": "message",
    "manual_retry": "retried",
    "en": "English",
    "de": "German",
    "oidc": "OpenID Connect",
    "link": "one-time link",
    "copies_remain": "copies remain",
}
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " "))


def sentence(text: str) -> str:
    """An error's text is a clause. It may begin with a name, which keeps its spelling."""
    text = for_console(text)
    starts_with_word = text.partition(" ")[0].isalpha()
    start = text[:1].upper() if starts_with_word else text[:1]
    return f"{start}{text[1:]}".removesuffix(".") + "."


def span(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= length:
            return counted(round(seconds / length), unit)
    return "under a minute"


def from_now(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if -60 < seconds <= 0:
        return "just now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"
