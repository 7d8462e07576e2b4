"""Numbers and lists, as they stand in a sentence."""

import re
from collections.abc import Sequence


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `2,000 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 10, *, total: int | None = None) -> str:
    """`a, b and 3 more`. Give the `total` if the items are only the first of it."""
    more = (total or len(items)) - len(items[:most])
    rest = f" and {more:,} more" if more > 0 else ""
    return ", ".join(items[:most]) + rest


def words_of(name: str) -> str:
    """A name of a table or a column in lower case, with `_` between its words."""
    return "_".join(re.findall(r"[A-ZÄÖÜ]*[a-zäöüß]+|[A-ZÄÖÜ]+", name)).lower()


def with_spans_replaced(text: str, spans: set[tuple[int, int]], replacement: str) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        parts += [text[done:start], replacement] if start >= done else []
        done = max(done, end)
    return "".join([*parts, text[done:]])
