"""A copy of one person's data, as a ZIP file with a page to read, JSON and CSV."""

import csv
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal
from urllib.parse import quote
from uuid import uuid4

import jinja2

from orchestration.archives.files import ArchivedRow, own_columns
from orchestration.archives.layouts import ArchivedTable
from orchestration.archives.record import PATIENT, Archives
from orchestration.audit import record
from orchestration.audit.masking import KeyMask, in_order
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.walk import Walk
from orchestration.database import Queries, Query, Transaction, catalog
from orchestration.database.queries import compose, identifier, join
from orchestration.errors import ConflictError
from orchestration.privacy import receipts
from orchestration.privacy.archived import ArchivedCopy, read_archives
from orchestration.privacy.archived_owners import ArchivedOwners
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.people import (
    Person,
    as_rows,
    find_matches,
    require_known_kind,
)
from orchestration.privacy.readiness import map_for_request, require_current_map
from orchestration.privacy.receipts import ARCHIVED, Line, Receipt, Request
from orchestration.privacy.scope import Scope
from orchestration.privacy.traces import FOR_EVER, Traces
from orchestration.spreadsheets import as_text_cell
from orchestration.wording import listed

SQL = Queries(__file__)
# What to do with archived rows that may be the person's, or somebody else's.
Undecided = Literal["ask", "include", "omit"]
_LOOKS_SECRET = re.compile(
    r"passw|kennwort|secret|token|api_?key|private_?key|(^|_)(pwd|salt|otp|totp)($|_)",
    re.IGNORECASE,
)


@dataclass
class _Section:
    entry: Entry
    title: str
    columns: list[str]
    left_out: list[str]
    cells: list[list[str | None]] = field(default_factory=list)
    # As PostgreSQL prints them: parsing would round their numbers.
    json_rows: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Found:
    walk: Walk
    masks: dict[str, KeyMask]
    sections: list[_Section]
    in_archives: ArchivedCopy
    at: datetime


def hand_over(
    scope: Scope, wanted: Identifier, save: Callable[[bytes], None], undecided: Undecided = "ask"
) -> tuple[Request, bytes]:
    """The request goes on record only once `save` has taken the file."""
    require_current_map(scope.settings)
    traces = Traces(scope.settings, Matcher.for_looking_up(scope.settings, wanted))
    found, request = _decided(scope, wanted, traces, undecided), uuid4()
    walk, masks, sections, copy = found.walk, found.masks, found.sections, found.in_archives
    in_archives = _archived(copy.rows)
    receipt = Receipt(
        handed_over=[
            Line.of(masks[s.entry.label], walk.rows[s.entry.label], _without(s)).model_copy(
                update={"rows": len(s.cells)}
            )
            for s in sections
        ]
        + [Line(table=s.title, rows=len(s.cells), note=_without(s)) for s in in_archives],
        shared=[
            Line.of(masks[k], keys, "somebody else's too, and left out")
            for k, keys in walk.shared.items()
            if keys
        ],
        undecided=[
            Line.of_shown(label + ARCHIVED, keys, "may be somebody else's, and left out")
            for label, keys in copy.undecided.items()
        ],
    )
    content = _zipped([*sections, *in_archives], receipt, receipts.reference(request), found.at)
    save(content)
    with scope.database.transaction() as tx:
        by = scope.actor.operator or "unknown"
        tx.run(
            SQL.register_access,
            id=request,
            kind=wanted.kind,
            by=by,
            receipt=receipt.model_dump_json(),
        )
        for line in receipt.handed_over:
            record(
                tx,
                scope.actor,
                "handed_over",
                table=line.table,
                keys=line.keys,
                details={"request": request, "rows": line.rows},
            )
        record(
            tx,
            scope.actor,
            "access_requested",
            details={"request": request, "undecided": undecided},
        )
        return receipts.find_request(tx, request.hex), content


def _decided(scope: Scope, wanted: Identifier, traces: Traces, undecided: Undecided) -> _Found:
    """Including a row on a guess would leak it, and omitting it would withhold it."""
    found = _find(scope, wanted, traces)
    while (doubtful := found.in_archives.undecided) and undecided == "include":
        for label, keys in doubtful.items():
            traces.learn_decision(traces.matcher.erasures[0].id, label, list(keys), FOR_EVER)
        found = _find(scope, wanted, traces)  # further rows may belong to these
    if doubtful and undecided != "omit":
        rows = (f"{label} {listed(in_order(keys), 5)}" for label, keys in doubtful.items())
        raise ConflictError(
            f"these archived rows may be this person's, or somebody else's: {'; '.join(rows)}. "
            "Look at them in their files, and ask again with `undecided` set to include or omit"
        )
    return found


def _find(scope: Scope, wanted: Identifier, traces: Traces) -> _Found:
    matcher, request = traces.matcher, traces.matcher.erasures[0].id
    with scope.database.transaction(read_only=True, **PATIENT) as tx:
        data_map = map_for_request(tx, scope)
        require_known_kind(data_map, wanted.kind)
        person, archives = (
            Person(tx, data_map, matcher, request),
            Archives(tx, data_map, scope.archives),
        )
        starts = person.confirm(as_rows(find_matches(tx, data_map, matcher)[request]))
        walk = person.walk(starts)
        traces.learn_identifier(request, wanted, FOR_EVER)
        traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        owners = ArchivedOwners(archives, traces, request)
        if (from_archives := owners.walk_so_far()).link_values:
            walk = person.walk(starts, from_archives)
            traces.learn_live_rows(archives, request, walk.rows, FOR_EVER)
        entries, now = data_map.entries, tx.now()
        masks = {k: mask_of(tx, scope.settings, entry.table) for k, entry in entries.items()}
        sections = [_read(tx, e, keys) for k, e in entries.items() if (keys := walk.rows.get(k))]
    in_archives = read_archives(scope, data_map, traces)
    owners.reader.require_all_was_read()
    return _Found(walk, masks, sections, in_archives, now)


def _secret_fields(entry: Entry, columns: list[str]) -> list[Field]:
    """Those that are marked, and those that look it and are not vouched for by `not_personal`."""
    marked = entry.setting.secret if entry.setting else ()
    vouched = {*entry.table.not_personal, *(entry.setting.not_personal if entry.setting else ())}
    guessed = [name for name in columns if _LOOKS_SECRET.search(name) and name not in vouched]
    return list(dict.fromkeys([*map(Field.parse, marked), *map(Field, guessed)]))


def _read(tx: Transaction, entry: Entry, keys: set[str]) -> _Section:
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
    return _Section(
        entry,
        entry.label,
        list(values),
        left_out,
        [list(row[1:]) for row in rows],
        [row[0] for row in rows],
    )


def _archived(rows: list[tuple[ArchivedTable, ArchivedRow]]) -> list[_Section]:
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
        sections.append(
            _Section(entries[label], label + ARCHIVED, columns, without, cells, as_json)
        )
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


def _without(section: _Section) -> str:
    return f"without {', '.join(section.left_out)}" if section.left_out else ""


def _zipped(sections: list[_Section], receipt: Receipt, reference: str, now: datetime) -> bytes:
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
