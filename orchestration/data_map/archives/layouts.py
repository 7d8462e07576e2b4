"""Notes what a table was like when it was archived, and finds it and its columns again today."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import BaseModel

from orchestration.data_map.archives.ways import Ways
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry, label_of
from orchestration.data_map.fields import AnyTreatment, Field
from orchestration.database import Queries, Table, Transaction, catalog

SQL = Queries(__file__)
_DROPPED = 0  # in place of a column's number


class WrittenShape(BaseModel, frozen=True):
    """The table under the names in its files, with what the data map said of it."""

    schema_name: str
    name: str
    columns: list[str]
    key_columns: list[str]
    identifiers: dict[str, tuple[str, ...]]
    personal: dict[str, AnyTreatment]
    secret: list[str]
    classed: list[str]
    on_erasure: Literal["scrub", "delete", "keep"] | None  # None: no request reached the table
    ways: Ways

    @property
    def label(self) -> str:
        return Table.named(self.schema_name, self.name).label


class Seen(BaseModel, frozen=True):
    """Where the table and each of the files' columns were last seen."""

    schema_name: str
    name: str
    oid: int | None
    columns: list[tuple[str, int | None]]  # the number is None if the column was never seen


@dataclass(frozen=True)
class Layout:
    id: str
    written: WrittenShape
    seen: Seen
    numbered: Table | None = None  # where `seen.oid` leads today

    @classmethod
    def of(
        cls, tx: Transaction, data_map: DataMap, table: Table, columns: Sequence[str] = ()
    ) -> Self:
        """For files with these columns, or with all of today's."""
        today = catalog.columns(tx, table)
        entry = data_map.entries.get(table.label) or MapEntry(table.keyed_by())
        written = WrittenShape(
            schema_name=table.schema,
            name=table.name,
            columns=list(columns or today),
            key_columns=list(entry.table.key_columns),
            identifiers=dict(entry.identifiers),
            personal=dict(entry.personal),
            secret=list(entry.secret),
            classed=sorted(_columns_of(entry.known_fields)),
            on_erasure=entry.on_erasure if entry.label in data_map.of_people else None,
            ways=Ways.of(tx, data_map, table.label),
        )
        seen = Seen(
            schema_name=table.schema,
            name=table.name,
            oid=catalog.relation(tx, table).oid if today else None,
            columns=[(n, today[n].number if n in today else None) for n in written.columns],
        )
        content = f"{written.model_dump_json()} {seen.model_dump_json()}"
        return cls(hashlib.sha256(content.encode()).hexdigest()[:32], written, seen)

    def note(self, tx: Transaction) -> str:
        written, seen = self.written.model_dump_json(), self.seen.model_dump_json()
        tx.run(SQL.note_layout, id=self.id, written=written, seen=seen)
        return self.id


@dataclass(frozen=True)
class ArchivedTable:
    """A layout as of today. All columns go by the names that they have in the files."""

    layout: Layout
    table: Table  # under today's name, or the last one known
    exists: bool
    columns: dict[str, catalog.Column]  # those that the table still has
    entry: MapEntry
    secret: list[str]
    # Columns that may have been renamed, so that nobody can tell whether they are personal.
    unknown: list[str]
    is_relinked: bool  # other links lead to people today, so the noted owners may be wrong
    people: tuple[MapEntry, ...] = ()  # the further ones, whose columns the rows have too

    @property
    def label(self) -> str:
        return label_of(self.table, self.entry.person)

    @property
    def views(self) -> list["ArchivedTable"]:
        """Itself, and what it is to each of its further people."""
        return [self, *(replace(self, entry=each, unknown=[], people=()) for each in self.people)]

    def name_in_file(self, column: str) -> str | None:
        return next((old for old, now in self.columns.items() if now.name == column), None)


def noted_layouts(tx: Transaction) -> dict[str, Layout]:
    """Oldest first."""
    return {
        key: Layout(
            key,
            WrittenShape.model_validate(written),
            Seen.model_validate(seen),
            Table.named(schema, name) if name else None,
        )
        for key, written, seen, schema, name in tx.tuples(SQL.layouts)
    }


def follow(tx: Transaction, data_map: DataMap, layout: Layout) -> ArchivedTable:
    table, written = _table_today(tx, data_map, layout), layout.written
    today = catalog.columns(tx, table)
    columns, dropped = _columns_today(layout, today, by_number=table is layout.numbered)
    in_file = {now.name: old for old, now in columns.items()}
    stated = data_map.entries.get(table.label) or MapEntry(table)
    # What the map says today wins, and what it said then covers the columns that it has lost.
    classed_today = {in_file.get(name) for name in _columns_of(stated.known_fields)}

    def fields(now: Iterable[str], then: Iterable[str]) -> tuple[str, ...]:
        kept = (name for name in then if Field.parse(name).column not in classed_today)
        return (*filter(None, (_renamed(name, in_file) for name in now)), *kept)

    identifiers = {
        kind: names
        for kind in {**written.identifiers, **stated.identifiers}
        if (names := fields(stated.identifiers.get(kind, ()), written.identifiers.get(kind, ())))
    }
    personal = {name: written.personal[name] for name in fields((), written.personal)}
    personal |= {new: how for n, how in stated.personal.items() if (new := _renamed(n, in_file))}
    key = written.key_columns or fields(stated.table.key_columns, ())
    entry = replace(
        stated,
        table=replace(stated.table.keyed_by(*key), not_personal=_vouched_for(stated, in_file)),
        identifiers=identifiers,
        personal=personal,
        classed=frozenset(fields(stated.classed, written.classed)),
    )
    if written.on_erasure and table.label not in data_map.of_people:
        entry = replace(entry, on_erasure=written.on_erasure)
    sensitive = [*stated.identifier_fields, *stated.personal, *stated.secret]
    if not today and written.on_erasure:
        dropped = set(written.columns)  # the map knew the table, and nothing newer is to be had
    elif not _columns_of(sensitive) <= {*in_file}:
        dropped = set()  # a new personal column may have been filled from one that was dropped
    known = {*columns, *dropped, *written.classed}
    people = (
        replace(
            other,
            table=entry.table,
            identifiers={kind: fields(names, ()) for kind, names in other.identifiers.items()},
            personal={
                new: how for n, how in other.personal.items() if (new := _renamed(n, in_file))
            },
        )
        for other in data_map.people_in(table.label)
        if other.person
    )
    return ArchivedTable(
        layout,
        table,
        bool(today),
        columns,
        entry,
        list(fields(stated.secret, written.secret)),
        [name for name in written.columns if name not in known],
        is_relinked=table.label in data_map.entries
        and written.ways.differ_from(Ways.of(tx, data_map, table.label)),
        people=tuple(people),
    )


def renew_layouts(tx: Transaction, data_map: DataMap) -> None:
    """Note today's names and numbers, so that a layout outlasts a rename and a restore in turn."""
    for layout in noted_layouts(tx).values():
        table = _table_today(tx, data_map, layout)
        if (seen := _as_seen_in(tx, layout, table)) and (
            seen != layout.seen or not layout.numbered
        ):
            tx.run(SQL.see_layout, id=layout.id, seen=seen.model_dump_json())


def point_layout(tx: Transaction, layout: Layout, table: Table, renamed: Mapping[str, str]) -> None:
    """Record a person's statement that a layout's rows belong in `table`, with columns renamed."""
    seen = _as_seen_in(tx, layout, table) or layout.seen
    today = catalog.columns(tx, table)
    columns = [
        (renamed[old], today[renamed[old]].number) if old in renamed else now
        for old, now in zip(layout.written.columns, seen.columns, strict=True)
    ]
    seen = seen.model_copy(update={"columns": columns})
    tx.run(SQL.see_layout, id=layout.id, seen=seen.model_dump_json())


def _table_today(tx: Transaction, data_map: DataMap, layout: Layout) -> Table:
    """A copy that has taken over the table's name and its place in the settings stands for it."""
    named, numbered = Table.named(layout.seen.schema_name, layout.seen.name), layout.numbered
    if not numbered or (named.label in data_map.entries and numbered.label not in data_map.entries):
        return named
    return numbered


def _columns_today(
    layout: Layout, today: Mapping[str, catalog.Column], *, by_number: bool
) -> tuple[dict[str, catalog.Column], set[str]]:
    """The columns that are still there, and the names of those that are known to be dropped."""
    seen = dict(zip(layout.written.columns, layout.seen.columns, strict=True))
    numbered = {column.number: column for column in today.values()} if by_number else {}
    found = {old: numbered[number] for old, (_, number) in seen.items() if number in numbered}
    free = {*today} - {column.name for column in found.values()}
    found |= {
        old: today[name] for old, (name, _) in seen.items() if old not in found and name in free
    }
    dropped = {
        old
        for old, (_, number) in seen.items()
        if old not in found and (number == _DROPPED or (by_number and number))
    }
    return {old: found[old] for old in seen if old in found}, dropped


def _as_seen_in(tx: Transaction, layout: Layout, table: Table) -> Seen | None:
    if not (today := catalog.columns(tx, table)):
        return None
    by_number = bool(layout.numbered and layout.numbered.place == table.place)
    found, dropped = _columns_today(layout, today, by_number=by_number)
    return Seen(
        schema_name=table.schema,
        name=table.name,
        oid=catalog.relation(tx, table).oid,
        columns=[
            (found[old].name, found[old].number)
            if old in found
            else (name, _DROPPED if old in dropped else None)
            for old, (name, _) in zip(layout.written.columns, layout.seen.columns, strict=True)
        ],
    )


def _renamed(name: str, in_file: Mapping[str, str]) -> str | None:
    part = Field.parse(name)
    return "->".join([in_file[part.column], *part.path]) if part.column in in_file else None


def _vouched_for(entry: MapEntry, in_file: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(in_file[name] for name in entry.table.not_personal if name in in_file)


def _columns_of(fields: Iterable[str]) -> set[str]:
    return {Field.parse(name).column for name in fields}
