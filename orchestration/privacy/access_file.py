"""A person's rows, without their secrets, as a ZIP file with a page to read, JSON and CSV."""

import csv
import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Self
from urllib.parse import quote

import jinja2

from orchestration.data_map.archives.files import ArchivedRow, own_columns
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.credentials import (
    WITHHELD,
    as_document,
    secret_cells,
    without_assigned_secrets,
)
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.data_map.json_text import replaced, texts_at, values_at
from orchestration.database import Transaction, catalog
from orchestration.database.queries import compose, join
from orchestration.privacy.receipts import ARCHIVED, Receipt
from orchestration.privacy.withholding import likely_secrets, vouched_for
from orchestration.spreadsheets import as_text_cell


@dataclass
class Section:
    entry: Entry
    title: str
    columns: list[str]
    left_out: list[str]
    cells: list[list[str | None]] = field(default_factory=list)
    # As PostgreSQL prints them: parsing would round their numbers.
    json_rows: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)  # left out, though the map does not say so
    large_objects: list[int] = field(default_factory=list)

    @property
    def note(self) -> str:
        guessed = f" (taken for secret: {', '.join(self.guessed)})" if self.guessed else ""
        without = f"without {', '.join(self.left_out)}{guessed}" if self.left_out else ""
        cut = ", ".join(
            name
            for place, name in enumerate(self.columns)
            if any(WITHHELD in (row[place] or "") for row in self.cells)
        )
        return "; ".join(filter(None, [without, cut and f"a secret is withheld within {cut}"]))


@dataclass(frozen=True)
class _Shown:
    """What one of a row's people gets to see of it."""

    wanted: list[Field]
    hidden: list[Field]
    vouched: set[str]

    @classmethod
    def of(
        cls, entry: Entry, people: Sequence[Entry], columns: list[str], secrets: list[Field]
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

    @property
    def fields(self) -> list[Field]:
        return [part for part in self.wanted if Field(part.column) not in self.hidden]

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.fields]

    def cells(self, whole: ArchivedRow) -> list[str | None]:
        row = whole | dict.fromkeys(secret_cells(whole), WITHHELD)
        return [
            ", ".join(values_at(text, part.path)) or None if text and part.path else text
            for part in self.fields
            for text in [self._without_hidden(part.column, row[part.column])]
        ]

    def json_row(self, text: str, row: ArchivedRow) -> str:
        for name in secret_cells(row):
            text = replaced(text, [name], WITHHELD)
        items = []
        for part in self.fields:
            column = self._json_without_hidden(
                part.column, next(iter(texts_at(text, [part.column])), None)
            )
            found = texts_at(column or "null", part.path)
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


def live_section(tx: Transaction, data_map: DataMap, entry: Entry, keys: set[str]) -> Section:
    table, columns = entry.table, catalog.columns(tx, entry.table)
    texts = join(", ", (Field(name).text for name in columns))
    query = compose(
        "SELECT row_to_json(upkeep_row.*)::text, {} FROM {} upkeep_row WHERE {} ORDER BY {}",
        *(texts, table.sql, table.row_key.matches(), join(", ", table.row_key.parts)),
    )
    found = tx.tuples(query, **table.row_key.parameters(keys))
    rows = [dict(zip(columns, cells, strict=True)) for _, *cells in found]
    links = data_map.pointing_columns(entry.label)
    stated = [*map(Field.parse, entry.secret)]
    guessed = [
        p
        for p in likely_secrets(entry, columns, rows, links)
        if not {p, Field(p.column)} & {*stated}
    ]
    shown = _Shown.of(entry, data_map.people_in(table.label), [*columns], [*stated, *guessed])

    def names(parts: list[Field]) -> list[str]:
        return [part.name for part in parts if not entry.person or part in shown.wanted]

    return Section(
        entry,
        entry.label,
        shown.names,
        left_out=names([*stated, *guessed]),
        cells=[*map(shown.cells, rows)],
        json_rows=[shown.json_row(each[0], row) for each, row in zip(found, rows, strict=True)],
        guessed=names(guessed),
        large_objects=[
            int(row[part.column])
            for part in shown.fields
            for row in (rows if columns[part.column].names_large_object else ())
            if row[part.column]
        ],
    )


def archived_sections(rows: list[tuple[ArchivedTable, ArchivedRow]]) -> list[Section]:
    """Under today's names. Here a JSON column with a secret part is left out whole."""
    by_table = defaultdict[str, list[ArchivedRow]](list)
    left_out, entries = defaultdict[str, set[str]](set), {}
    for table, row in rows:
        names = {n: table.columns[n].name if n in table.columns else n for n in own_columns(row)}
        secret = _archived_secrets(table, row)
        shown = _Shown.of(table.entry, table.people, [n for n in names if n not in secret], [])
        titles = (replace(part, column=names[part.column]).name for part in shown.fields)
        by_table[table.label].append(dict(zip(titles, shown.cells(row), strict=True)))
        left_out[table.label] |= {names[name] for name in secret if not table.entry.person}
        entries[table.label] = table.entry
    sections = []
    for label, found in by_table.items():
        columns = list(dict.fromkeys(name for row in found for name in row))
        filled = [{name: row.get(name) for name in columns} for row in found]
        cells, as_json = [list(row.values()) for row in filled], list(map(json.dumps, filled))
        without = sorted(left_out[label])
        sections.append(Section(entries[label], label + ARCHIVED, columns, without, cells, as_json))
    return sections


def _archived_secrets(table: ArchivedTable, row: ArchivedRow) -> set[str]:
    entry, marked = table.entry, {Field.parse(name).column for name in table.secret}
    if entry.setting and not all(
        table.name_in_file(Field.parse(n).column) for n in entry.setting.secret
    ):
        marked |= {*table.unknown}  # one of these may be the secret column, under its old name
    columns = {name: table.columns.get(name) for name in own_columns(row)}
    links = entry.classed - {*entry.set}
    return {*columns} & marked | {
        part.column for part in likely_secrets(entry, columns, [row], links)
    }


def zipped(
    sections: list[Section],
    receipt: Receipt,
    reference: str,
    now: datetime,
    files: Mapping[int, bytes],
) -> bytes:
    template = Path(__file__).with_name("access.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    tables = (f"{json.dumps(s.title)}: [\n" + ",\n".join(s.json_rows) + "\n]" for s in sections)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "index.html",
            page.render(
                sections=sections, receipt=receipt, reference=reference, now=now, files=len(files)
            ),
        )
        archive.writestr("data.json", "{\n" + ",\n".join(tables) + "\n}\n")
        for oid, data in files.items():
            archive.writestr(f"files/{oid}", data)
        for section in sections:
            text = io.StringIO()
            rows: list[Sequence[str | None]] = [section.columns, *section.cells]
            csv.writer(text).writerows(map(as_text_cell, row) for row in rows)
            # The byte order mark makes spreadsheets read UTF-8.
            archive.writestr(
                f"csv/{quote(section.title, safe=' ()')}.csv", text.getvalue().encode("utf-8-sig")
            )
    return content.getvalue()
