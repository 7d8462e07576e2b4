"""Reads and replaces one part of a JSON text, and leaves every other byte as it is."""

import json
import re
from collections.abc import Iterator, Sequence

from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.fields import Field

# Numbers stay text, since Python would round some and refuse others.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
Span = tuple[int, int]


def value_of(row: ArchivedRow, part: Field) -> str | None:
    text = row.get(part.column)
    if not (text and part.path):
        return text
    # Where a key occurs twice, PostgreSQL takes the last.
    for start, end in _spans(text, part.path)[-1:]:
        found = text[start:end]
        return str(json.loads(found)) if found.startswith('"') else found
    return None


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
    if text[start] == "[" and re.fullmatch(r"-?\d+", step):
        items, place = list(_items(text, start)), int(step)
        return [items[place]] if -len(items) <= place < len(items) else []
    return []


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
