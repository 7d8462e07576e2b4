"""Named queries from a `queries.sql` beside the code, and safe pieces to compose them from.

Every statement is sent with parameters, so a `%` in a name or in a user's SQL is doubled here.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from psycopg import sql

Query = sql.SQL | sql.Composed
Template = sql.SQL  # a query with {places} to fill


class Queries:
    """The `-- name: …` sections of a file, as attributes."""

    def __init__(self, beside: str, file: str = "queries.sql") -> None:
        text = Path(beside).with_name(file).read_text(encoding="utf-8")
        _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
        self._by_name = {
            name: sql.SQL(body.strip().removesuffix(";"))
            for name, body in zip(parts[::2], parts[1::2], strict=True)
        }

    def __getattr__(self, name: str) -> Template:
        try:
            return self._by_name[name]
        except KeyError:
            raise AttributeError(name) from None

    def conditions(self, wanted: object) -> Query:
        """For each field of a filter that is not None, the section `has_FIELD`."""
        given = (name for name, value in vars(wanted).items() if value is not None)
        return join(" AND ", [sql.SQL("true"), *(getattr(self, f"has_{name}") for name in given)])


def compose(template: str, *parts: Query, **named: Query) -> Query:
    # As one piece of text, or psycopg would walk through all the parts on each use.
    texts = {name: part.as_string() for name, part in named.items()}
    return sql.SQL(template.format(*(part.as_string() for part in parts), **texts))


def join(separator: str, parts: Iterable[Query]) -> Query:
    return sql.SQL(separator).join(parts)


@lru_cache(maxsize=10_000)
def identifier(*names: str) -> Query:
    return verbatim(sql.Identifier(*names).as_string())


def literal(value: object) -> Query:
    return verbatim(sql.Literal(value).as_string())


def expression(text: str) -> Query:
    """SQL from the settings or the catalog. The line break ends any comment in it."""
    return verbatim(f"({text}\n)")


def verbatim(text: str) -> Query:
    return sql.SQL(text.replace("%", "%%"))
