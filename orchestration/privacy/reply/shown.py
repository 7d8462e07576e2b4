"""Cuts a row down to what its person may see: no secret, and no column of another person."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.credentials import (
    WITHHELD,
    as_document,
    secret_cells,
    without_assigned_secrets,
)
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.json_text import replaced, texts_at, values_at
from orchestration.privacy.reply.secrets import vouched_for


@dataclass(frozen=True)
class Shown:
    """What one of a row's people gets to see of it."""

    wanted: list[Field]
    hidden: list[Field]
    vouched: set[str]

    @classmethod
    def of(
        cls, entry: MapEntry, people: Sequence[MapEntry], columns: list[str], secrets: list[Field]
    ) -> Self:
        own = [part for part in map(Field.parse, entry.own_fields) if part.column in columns]
        if entry.person:
            return cls(own, secrets, vouched_for(entry))
        others = (Field.parse(name) for each in people if each.person for name in each.own_fields)
        return cls(
            [*map(Field, columns)],
            [*secrets, *(part for part in others if part not in own)],
            vouched_for(entry),
        )

    @cached_property
    def fields(self) -> list[Field]:
        return [part for part in self.wanted if Field(part.column) not in self.hidden]

    def cells(self, whole: ArchivedRow) -> dict[str, str | None]:
        row = whole | dict.fromkeys(secret_cells(whole), WITHHELD)
        return {
            part.name: ", ".join(values_at(text, part.path)) or None if text and part.path else text
            for part in self.fields
            for text in [self._without_hidden(part.column, row[part.column])]
        }

    def json_row(self, row: ArchivedRow, as_json: ArchivedRow) -> str:
        """`as_json` has the JSON of each column."""
        as_json, items = as_json | dict.fromkeys(secret_cells(row), json.dumps(WITHHELD)), []
        for part in self.fields:
            value = self._json_without_hidden(part.column, as_json[part.column]) or "null"
            if part.path:
                found = texts_at(value, part.path)
                value = f"[{','.join(found)}]" if len(found) > 1 else next(iter(found), "null")
            items.append(f"{json.dumps(part.name, ensure_ascii=False)}:{value}")
        return f"{{{','.join(items)}}}"

    def _without_hidden(self, column: str, text: str | None) -> str | None:
        for part in self.hidden:
            text = replaced(text, part.path, None) if text and part.column == column else text
        is_plain = text and column not in self.vouched and as_document(text) is None
        return without_assigned_secrets(text) if text and is_plain else text

    def _json_without_hidden(self, column: str, text: str | None) -> str | None:
        """A text column may hold a document of its own."""
        if text and text[0] == '"':
            return json.dumps(self._without_hidden(column, json.loads(text)), ensure_ascii=False)
        return self._without_hidden(column, text)
