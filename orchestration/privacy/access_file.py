"""A person's rows, without their secrets, as a ZIP file with a page to read, JSON and CSV."""

import csv
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import jinja2

from orchestration.data_map.archives.files import ArchivedRow, own_columns
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.database import Query, Transaction, catalog
from orchestration.database.queries import compose, identifier, join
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


def _secret_fields(entry: Entry, columns: list[str]) -> list[Field]:
    """Those that are marked, and those that look it and are not vouched for by `not_personal`."""
    marked = entry.setting.secret if entry.setting else ()
    vouched = {*entry.table.not_personal, *(entry.setting.not_personal if entry.setting else ())}
    guessed = [name for name in columns if _LOOKS_SECRET.search(name) and name not in vouched]
    return list(dict.fromkeys([*map(Field.parse, marked), *map(Field, guessed)]))


def live_section(tx: Transaction, entry: Entry, keys: set[str]) -> Section:
    table, names = entry.table, list(catalog.columns(tx, entry.table))
    values: dict[str, Query] = {name: identifier(name) for name in names}
    secrets = _secret_fields(entry, names)
    for part in secrets:
        if part.path and part.column in values:
            values[part.column] = part.set_to(compose("NULL"), values[part.column])
        else:
            values.pop(part.column, None)
    query = compose(
        "SELECT row_to_json(upkeep_row.*)::text, {} "
        "FROM (SELECT {} FROM {} WHERE {} ORDER BY {}) upkeep_row",
        join(", ", (compose("{}::text", identifier(name)) for name in values)),
        join(
            ", ", (compose("{} AS {}", value, identifier(name)) for name, value in values.items())
        ),
        table.sql,
        table.row_key.matches(),
        join(", ", table.row_key.parts),
    )
    rows = tx.tuples(query, **table.row_key.parameters(keys))
    left_out = ["->".join([part.column, *part.path]) for part in secrets]
    return Section(
        entry,
        entry.label,
        list(values),
        left_out,
        [list(row[1:]) for row in rows],
        [row[0] for row in rows],
    )


def archived_sections(rows: list[tuple[ArchivedTable, ArchivedRow]]) -> list[Section]:
    """Under today's names. Here a JSON column with a secret part is left out whole."""
    by_table = defaultdict[str, list[ArchivedRow]](list)
    left_out, entries = defaultdict[str, set[str]](set), {}
    for table, row in rows:
        names = {n: table.columns[n].name if n in table.columns else n for n in own_columns(row)}
        secret = _archived_secrets(table, names)
        by_table[table.label].append({names[n]: row[n] for n in names if n not in secret})
        left_out[table.label] |= {names[name] for name in secret}
        entries[table.label] = table.entry
    sections = []
    for label, found in by_table.items():
        columns = list(dict.fromkeys(name for row in found for name in row))
        shown = [{name: row.get(name) for name in columns} for row in found]
        cells, as_json = [list(row.values()) for row in shown], list(map(json.dumps, shown))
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
