"""A person's rows, without their secrets, as a ZIP file with a page to read, JSON and CSV."""

import csv
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Self
from urllib.parse import quote

import jinja2

from orchestration.data_map.archives.files import ArchivedRow, own_columns
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.data_map.json_text import replaced, texts_at, values_at
from orchestration.database import Transaction, catalog
from orchestration.database.queries import compose, join
from orchestration.privacy.receipts import ARCHIVED, Receipt
from orchestration.spreadsheets import as_text_cell

_LOOKS_SECRET = re.compile(
    r"passw|kennwort|secret|token|api_?key|private_?key|(^|_)(pwd|salt|otp|totp)($|_)",
    re.IGNORECASE,
)


@dataclass
class Section:
    entry: Entry
    title: str
    columns: list[str]
    left_out: list[str]
    cells: list[list[str | None]] = field(default_factory=list)
    # As PostgreSQL prints them: parsing would round their numbers.
    json_rows: list[str] = field(default_factory=list)

    @property
    def note(self) -> str:
        return f"without {', '.join(self.left_out)}" if self.left_out else ""


@dataclass(frozen=True)
class _Shown:
    """What one of a row's people gets to see of it."""

    wanted: list[Field]
    hidden: list[Field]

    @classmethod
    def of(
        cls, entry: Entry, people: Sequence[Entry], columns: list[str], secrets: list[Field]
    ) -> Self:
        own = [part for part in map(Field.parse, entry.own_fields) if part.column in columns]
        if entry.person:
            return cls(own, secrets)
        others = (Field.parse(name) for each in people if each.person for name in each.own_fields)
        return cls(
            [*map(Field, columns)], [*secrets, *(part for part in others if part not in own)]
        )

    @property
    def fields(self) -> list[Field]:
        return [part for part in self.wanted if Field(part.column) not in self.hidden]

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.fields]

    def cells(self, row: ArchivedRow) -> list[str | None]:
        return [
            ", ".join(values_at(text, part.path)) or None if text and part.path else text
            for part in self.fields
            for text in [self._without_hidden(part.column, row[part.column])]
        ]

    def json_row(self, text: str) -> str:
        items = []
        for part in self.fields:
            column = self._without_hidden(
                part.column, next(iter(texts_at(text, [part.column])), None)
            )
            found = texts_at(column or "null", part.path)
            value = f"[{','.join(found)}]" if len(found) > 1 else next(iter(found), "null")
            items.append(f"{json.dumps(part.name, ensure_ascii=False)}:{value}")
        return f"{{{','.join(items)}}}"

    def _without_hidden(self, column: str, text: str | None) -> str | None:
        for part in self.hidden:
            text = replaced(text, part.path, None) if text and part.column == column else text
        return text


def _secret_fields(entry: Entry, columns: list[str]) -> list[Field]:
    """Those that are marked, and those that look it and are not vouched for by `not_personal`."""
    vouched = {*entry.table.not_personal, *(entry.setting.not_personal if entry.setting else ())}
    guessed = [name for name in columns if _LOOKS_SECRET.search(name) and name not in vouched]
    return list(dict.fromkeys([*map(Field.parse, entry.secret), *map(Field, guessed)]))


def live_section(tx: Transaction, people: Sequence[Entry], entry: Entry, keys: set[str]) -> Section:
    """`people` are all entries of its table."""
    table, names = entry.table, list(catalog.columns(tx, entry.table))
    texts = join(", ", (Field(name).text for name in names))
    query = compose(
        "SELECT row_to_json(upkeep_row.*)::text, {} FROM {} upkeep_row WHERE {} ORDER BY {}",
        *(texts, table.sql, table.row_key.matches(), join(", ", table.row_key.parts)),
    )
    secrets = _secret_fields(entry, names)
    shown = _Shown.of(entry, people, names, secrets)
    left_out = [part.name for part in secrets if not entry.person or part in shown.wanted]
    section = Section(entry, entry.label, shown.names, left_out)
    for as_json, *cells in tx.tuples(query, **table.row_key.parameters(keys)):
        section.cells.append(shown.cells(dict(zip(names, cells, strict=True))))
        section.json_rows.append(shown.json_row(as_json))
    return section


def archived_sections(rows: list[tuple[ArchivedTable, ArchivedRow]]) -> list[Section]:
    """Under today's names. Here a JSON column with a secret part is left out whole."""
    by_table = defaultdict[str, list[ArchivedRow]](list)
    left_out, entries = defaultdict[str, set[str]](set), {}
    for table, row in rows:
        names = {n: table.columns[n].name if n in table.columns else n for n in own_columns(row)}
        secret = _archived_secrets(table, names)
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


def _archived_secrets(table: ArchivedTable, names: dict[str, str]) -> set[str]:
    """`names` leads from a file's columns to today's. Either name may show a secret."""
    entry, marked = table.entry, {Field.parse(name).column for name in table.secret}
    if entry.setting and not all(
        table.name_in_file(Field.parse(n).column) for n in entry.setting.secret
    ):
        marked |= {*table.unknown}  # one of these may be the secret column, under its old name
    return {
        old
        for old, now in names.items()
        if old in marked or (_LOOKS_SECRET.search(f"{old}_{now}") and old not in entry.classed)
    }


def zipped(sections: list[Section], receipt: Receipt, reference: str, now: datetime) -> bytes:
    template = Path(__file__).with_name("access.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    tables = (f"{json.dumps(s.title)}: [\n" + ",\n".join(s.json_rows) + "\n]" for s in sections)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "index.html",
            page.render(sections=sections, receipt=receipt, reference=reference, now=now),
        )
        archive.writestr("data.json", "{\n" + ",\n".join(tables) + "\n}\n")
        for section in sections:
            text = io.StringIO()
            rows: list[Sequence[str | None]] = [section.columns, *section.cells]
            csv.writer(text).writerows(map(as_text_cell, row) for row in rows)
            # The byte order mark makes spreadsheets read UTF-8.
            archive.writestr(
                f"csv/{quote(section.title, safe=' ()')}.csv", text.getvalue().encode("utf-8-sig")
            )
    return content.getvalue()
