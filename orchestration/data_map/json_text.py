"""Reads and replaces parts of a JSON text, and leaves every other byte as it is."""

import json
import re
from collections.abc import Iterator, Sequence

from orchestration.data_map.fields import is_position

# Numbers stay text, since Python would round some and refuse others.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
Span = tuple[int, int]


def texts_at(text: str, path: Sequence[str]) -> list[str]:
    return [text[start:end] for start, end in _spans(text, path)]


def values_at(text: str, path: Sequence[str]) -> list[str]:
    """As `texts_at`, but a string comes without its quotes and escapes."""
    found = texts_at(text, path)
    return [str(json.loads(each)) if each.startswith('"') else each for each in found]


def replaced(text: str, path: Sequence[str], value: str | None) -> str:
    for start, end in reversed(_spans(text, path)):
        text = text[:start] + json.dumps(value, ensure_ascii=False) + text[end:]
    return text


def _spans(text: str, path: Sequence[str]) -> list[Span]:
    """Where the values at this path are, unless they are null."""
    try:
        spans = [(_next_value(text, 0), len(text))]
        for step in path:
            spans = [span for start, _ in spans for span in _members(text, start, step)]
    except (ValueError, IndexError, RecursionError):  # the column did not hold JSON at the time
        return []
    return [(start, end) for start, end in spans if text[start:end] != "null"]


def _members(text: str, start: int, step: str) -> list[Span]:
    if text[start] == "{":
        items = list(_items(text, start))
        pairs = zip(items[::2], items[1::2], strict=True)
        return [value for name, value in pairs if json.loads(text[slice(*name)]) == step]
    items = list(_items(text, start)) if text[start] == "[" else []
    if is_position(step):
        return [items[int(step)]] if -len(items) <= int(step) < len(items) else []
    return [span for item, _ in items for span in _members(text, item, step)]


def _items(text: str, start: int) -> Iterator[Span]:
    """An array's values, or an object's names and values in turn."""
    place = _next_value(text, start + 1)
    while text[place] not in "]}":
        _, end = _DECODER.raw_decode(text, place)
        yield place, end
        place = _next_value(text, end)


def _next_value(text: str, place: int) -> int:
    match = _BETWEEN_VALUES.match(text, place)
    return match.end() if match else place
