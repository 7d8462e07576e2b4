"""Names rows by text, whatever the number and the types of the columns that identify them."""

import csv
import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from orchestration.database.queries import Query, compose, identifier, join


@dataclass(frozen=True)
class Key:
    """A key of one part is that part's text. A key of several is a JSON array of the texts."""

    parts: tuple[Query, ...]
    where: Query | None = None  # a row that fails this test has no such key

    @classmethod
    def of(cls, *columns: str) -> Self:
        return cls(tuple(map(identifier, columns)))

    @cached_property
    def text(self) -> Query:
        texts = [compose("{}::text", part) for part in self.parts]
        if len(texts) == 1 and not self.where:
            return texts[0]
        text = (
            texts[0]
            if len(texts) == 1
            else compose("json_build_array({})::text", join(", ", texts))
        )
        return compose("CASE WHEN {} THEN {} END", self.is_set, text)

    @cached_property
    def is_set(self) -> Query:
        return self._and_where(compose("num_nulls({}) = 0", join(", ", self.parts)))

    def matches(self, name: str = "keys") -> Query:
        """A condition that takes `parameters`. They are untyped, so that any index is used."""
        if len(self.parts) == 1:
            return self._and_where(compose(f"{{}} = ANY (%({name})s)", self.parts[0]))
        tests = [compose(f"{{}} = ANY (%({name}_{n})s)", part) for n, part in enumerate(self.parts)]
        return compose(f"({{}} AND {{}} = ANY (%({name})s))", join(" AND ", tests), self.text)

    def parameters(self, keys: Collection[str], name: str = "keys") -> dict[str, list[str]]:
        if len(self.parts) == 1:
            return {name: list(keys)}
        split = [json.loads(key) for key in keys]
        parts = {f"{name}_{n}": list({key[n] for key in split}) for n in range(len(self.parts))}
        return {name: list(keys), **parts}

    def _and_where(self, test: Query) -> Query:
        return compose("({} AND {})", self.where, test) if self.where else test


def typed_parts(typed: str) -> list[str]:
    """A key of several columns is typed as `1,2`, or as a JSON array."""
    with suppress(ValueError, RecursionError, csv.Error):
        if typed.startswith("["):
            return [str(part) for part in json.loads(typed)]
        return next(csv.reader([typed], skipinitialspace=True))
    return [typed]


def meant_by(typed: str) -> list[str]:
    """The keys that this text may stand for, where the number of their columns is unknown."""
    parts = typed_parts(typed)
    return [typed, json.dumps(parts, ensure_ascii=False)] if len(parts) > 1 else [typed]
