"""What shows that a row is still the same one. Its key does not, because keys get reused."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from orchestration.data_map.archives.files import KEY, ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.identities import identifiers_in, identities_of, looks_like
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.queries import compose, join
from orchestration.settings import Settings

SQL = Queries(__file__)

# A whole minute, or the end of an hour, may be a deadline that many rows have.
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:(?!59:59)\d\d:(?!00(?!\.))\d\d(\.\d+)?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NOW = re.compile(r"now\(\)|_timestamp|localtimestamp", re.IGNORECASE)
_LITERAL = re.compile(r"^'?([^']*)")  # a default's text, without its quotes and its cast
_CREATED = "upkeep_created"


@dataclass(frozen=True)
class Traits:
    """What tells a row from others. Two rows with one key are the same if they share a `mark`."""

    key: str
    identities: frozenset[str]
    marks: frozenset[str]  # the identities, with their pseudonyms, and the times that are its own
    since: datetime | None  # from when on the key has probably been this row's
    since_is_stated: bool  # by the map's `created`, so that it is certain

    def is_as_old_as(self, time: datetime) -> bool:
        return self.since is not None and self.since <= time


@dataclass(frozen=True)
class TraitReader:
    """For the rows of one table, live or archived."""

    entry: MapEntry
    region: str
    pseudonyms: Pseudonyms
    times: list[str]  # all columns that hold one
    stamps: list[str]  # those that default to the present, and so are no older than their row
    own_times: list[str]  # those whose value a later row with the same key would not have
    created: str | None
    fillers: frozenset[str]  # what many rows have in place of an identifier, such as `n/a`

    @classmethod
    def of_table(cls, tx: Transaction, settings: Settings, entry: MapEntry) -> Self:
        names = {name: name for name in catalog.columns(tx, entry.table)}
        return cls._of(tx, settings, entry, entry.table, names, _CREATED)

    @classmethod
    def of_archive(cls, tx: Transaction, settings: Settings, archived: ArchivedTable) -> Self:
        entry, names = archived.entry, {now.name: old for old, now in archived.columns.items()}
        created = names.get(entry.setting.created or "") if entry.setting else None
        return cls._of(tx, settings, entry, archived.table, names, created)

    def read(self, tx: Transaction, keys: Collection[str]) -> dict[str, Traits]:
        entry, table = self.entry, self.entry.table
        names = [*{Field.parse(name).column for name in entry.identifier_fields}, *self.times]
        values = {KEY: table.row_key.text, **{name: Field(name).text for name in names}}
        if entry.created:
            values[_CREATED] = compose("({})::timestamptz::text", entry.created)
        selected, chosen = join(", ", values.values()), table.row_key.matches()
        query = compose("SELECT {} FROM {} WHERE {}", selected, table.sql, chosen)
        rows = tx.tuples(query, **table.row_key.parameters(keys)) if keys else []
        return {row[0]: self.of(dict(zip(values, row, strict=True))) for row in rows}

    def of(self, row: ArchivedRow) -> Traits:
        key, named = str(row[KEY]), list(identifiers_in(self.entry, row))
        identities = {(k, value): identities_of(value, k, self.region) for k, value in named}
        own = [
            (k, value) for k, value in named if value not in self.fillers and looks_like(k, value)
        ]
        marks = {i for each in own for i in identities[each]} | {
            self.pseudonyms.of(v) or "" for _, v in own
        }
        marks |= {m[0] for name in self.own_times if (m := _MOMENT.match(row.get(name) or ""))}
        marks |= {key} if _UUID.fullmatch(key) else set()
        stated = _time(row.get(self.created or ""))
        stamps = filter(None, (_time(row.get(name)) for name in self.stamps))
        since = stated or min(stamps, default=None)
        every = frozenset[str]().union(*identities.values())
        return Traits(key, every, frozenset(marks), since, bool(stated))

    @classmethod
    def _of(
        cls,
        tx: Transaction,
        settings: Settings,
        entry: MapEntry,
        table: Table,
        names: dict[str, str],
        created: str | None,
    ) -> Self:
        """`names` leads from the table's columns to those of the rows that will be read."""
        columns = {n: column for n, column in catalog.columns(tx, table).items() if n in names}
        query = SQL.column_defaults.format(oid=catalog.SQL.oid)
        defaults = {names[n]: sql for n, sql in tx.tuples(query, **table.place) if n in names}
        times = [names[n] for n, c in columns.items() if c.base_type.startswith("timestamp")]
        stamps = [name for name in times if _NOW.search(defaults.get(name, ""))]
        region, pseudonyms = settings.privacy.phone_region, Pseudonyms(settings)
        if created and entry.created:
            own = [created]
        else:
            written = [n for n in columns if names[n] in times and names[n] not in defaults]
            own = stamps + [names[n] for n in written if not _repeats(tx, table, n)]
        today, fillers = {old: now for now, old in names.items()}, set[str]()
        for part in (p for p in map(Field.parse, entry.identifier_fields) if p.column in today):
            value = replace(part, column=today[part.column]).text
            fillers |= {*tx.column(SQL.repeated.format(table=table.sql, column=value))}
            fillers |= {*_LITERAL.findall(defaults.get(part.column, ""))}
        return cls(entry, region, pseudonyms, times, stamps, own, created, frozenset(fillers))


def _repeats(tx: Transaction, table: Table, column: str) -> bool:
    """A time that several rows have, such as the date of the terms, is not a row's own."""
    return bool(tx.column(SQL.repeated.format(table=table.sql, column=Field(column).text)))


def _time(text: str | None) -> datetime | None:
    with suppress(ValueError):
        time = datetime.fromisoformat(text or "")
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None
