"""Names and errors, as a page shows them."""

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


def label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " "))


def sentence(text: str) -> str:
    """An error's text is a clause. It may begin with a name, which keeps its spelling."""
    text = for_console(text)
    starts_with_word = text.partition(" ")[0].isalpha()
    start = text[:1].upper() if starts_with_word else text[:1]
    return f"{start}{text[1:]}".removesuffix(".") + "."
