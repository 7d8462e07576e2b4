"""Places, moves, releases and lists holds."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated
from uuid import UUID

import psycopg
from pydantic import AwareDatetime, Field, TypeAdapter

from orchestration.audit import Actor, record
from orchestration.audit.actions import Action
from orchestration.audit.masking import KeyMask
from orchestration.common.errors import NotFoundError, UsageError
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.keys import typed_parts
from orchestration.database.queries import compose, join
from orchestration.settings import Settings

SQL = Queries(__file__)
# Changes share this lock and a new hold takes it alone, so none slips past a batch under way.
LOCK = "holds"
PERSON = "(person)"  # in place of a table's name


@dataclass(frozen=True)
class Hold:
    id: UUID
    table_name: str
    row_key: str
    reason: str
    placed_by: str
    placed_at: AwareDatetime
    ends_at: AwareDatetime | None
    released_at: AwareDatetime | None
    released_by: str | None
    # Unknown for a hold from release 0.1 whose table the settings no longer name.
    schema_name: str | None = None
    relation_name: str | None = None
    key_columns: Annotated[list[str], Field(fail_fast=True)] | None = None
    active: bool = True
    moved_at: AwareDatetime | None = None
    # A hold on a person has these, and the kind of identifier as its key.
    key_id: str | None = None
    fingerprints: Annotated[list[str], Field(fail_fast=True)] | None = None
    part_of: UUID | None = None  # the hold on the person whose row this is
    rows: Sequence[str] = ()  # those of a held person, where it is listed

    @property
    def row(self) -> str:
        """What it is on, in words."""
        return (
            f"A person, by {self.row_key}"
            if self.fingerprints
            else f"{self.table_name} {self.row_key}"
        )

    @property
    def table(self) -> Table:
        name = self.relation_name or self.table_name
        return Table.named(self.schema_name or "public", name, *self.key_columns or ())

    def has_moved_since(self, other: "Hold") -> bool:
        return bool(self.moved_at and not (other.moved_at and other.moved_at >= self.moved_at))

    def completed_by(self, other: "Hold") -> "Hold":
        """With the move or the release that only another copy of this hold knows."""
        hold = other if other.has_moved_since(self) else self
        if ended := next((each for each in (self, other) if each.released_at), None):
            return replace(
                hold, released_at=ended.released_at, released_by=ended.released_by, active=False
            )
        return hold


def place_hold(
    tx: Transaction,
    settings: Settings,
    actor: Actor,
    entry: MapEntry,
    key: str,
    reason: str,
    ends_at: datetime | None,
) -> Hold:
    _require_terms(tx, reason, ends_at)
    tx.lock(LOCK)
    key = _exact_key(tx, entry.table, key)
    hold_id = tx.value(SQL.place, key=key, reason=reason, by=actor.operator, ends_at=ends_at)
    [hold] = point_at(tx, [hold_id], entry.table)
    _record(tx, settings, actor, "hold_placed", hold)
    return hold


def place_on_person(
    tx: Transaction,
    actor: Actor,
    person: Mapping[str, object],
    reason: str,
    ends_at: datetime | None,
) -> Hold:
    """The hold protects nothing until `add_rows` has given it the person's rows."""
    _require_terms(tx, reason, ends_at)
    tx.lock(LOCK)
    query = SQL.place_on_person.format(fields=SQL.fields)
    return tx.fetch_one(
        Hold, query, **person, table=PERSON, reason=reason, by=actor.operator, ends_at=ends_at
    )


def add_rows(
    tx: Transaction,
    settings: Settings,
    actor: Actor,
    hold: UUID,
    table: Table,
    keys: Collection[str],
    action: Action,
) -> None:
    """To a hold on a person, unless it has them."""
    ids = tx.column(SQL.add_rows, id=hold, table=table.label, keys=sorted(keys))
    if added := ids and point_at(tx, ids, table):
        mask, details = mask_of(tx, settings, table), {"hold": hold, "ends_at": added[0].ends_at}
        record(tx, actor, action, table=mask, keys=[h.row_key for h in added], details=details)


def move_holds(
    tx: Transaction, settings: Settings, actor: Actor, which: str, entry: MapEntry, key: str | None
) -> list[Hold]:
    """`which` is a hold's id, or the table name that holds were placed under."""
    tx.lock(LOCK)
    on_rows = (each for each in list_holds(tx) if not each.fingerprints)
    chosen = [each for each in on_rows if which in (str(each.id), each.table_name)]
    if not chosen:
        raise NotFoundError(f"no hold in force has the id or the table {which}")
    if key and len(chosen) > 1:
        raise UsageError("a key can be given for one hold only; name it by its id")
    moved, table = [], entry.table
    for hold in chosen:
        # The hold's old key has a meaning only in the columns that it was read from.
        was = hold.key_columns or table.key_columns
        if not (key or {*was} <= {*catalog.columns(tx, table)}):
            raise UsageError(f"{table.label} has no column {was[0]}; give the row's new key")
        keyed = table if key else table.keyed_by(*was)
        tx.run(SQL.note_move, id=hold.id)
        moved += point_at(tx, [str(hold.id)], keyed, _exact_key(tx, keyed, key or hold.row_key))
        _record(tx, settings, actor, "hold_moved", moved[-1])
    return moved


def release_hold(tx: Transaction, settings: Settings, actor: Actor, hold_id: str) -> Hold:
    """With all that are part of it."""
    query, wanted = SQL.release.format(fields=SQL.fields), hold_id.strip().lower()
    if not (released := tx.fetch(Hold, query, id=wanted, by=actor.operator)):
        raise NotFoundError(f"there is no unreleased hold {hold_id}; see `upkeep hold list`")
    for hold in (each for each in released if not each.fingerprints or len(released) == 1):
        _record(tx, settings, actor, "hold_released", hold)
    return next(hold for hold in released if str(hold.id) == wanted)


def mask_ended_holds(tx: Transaction, settings: Settings) -> None:
    """Holds stay for good, so a key that could be personal must not outlast its hold's force."""
    masks: dict[tuple[str, ...], KeyMask] = {}
    for hold in tx.fetch(Hold, SQL.ended_and_unmasked.format(fields=SQL.fields)):
        if (place := (hold.table.label, *hold.table.key_columns)) not in masks:
            masks[place] = mask_of(tx, settings, hold.table)
        if (shown := masks[place].shown(hold.row_key)) != hold.row_key:
            tx.run(SQL.set_key, id=hold.id, key=shown)


def list_holds(tx: Transaction, *, ended_too: bool = False) -> list[Hold]:
    return tx.fetch(Hold, SQL.list.format(fields=SQL.fields), all=ended_too)


def restore_holds(tx: Transaction, holds: list[Hold]) -> list[str]:
    """Add those that are missing, repeat each release and move, and name those that changed."""
    tx.lock(LOCK)
    given = TypeAdapter(list[Hold]).dump_json(holds).decode()
    return sorted({*tx.column(SQL.restore, holds=given), *tx.column(SQL.move_again, holds=given)})


def point_at(tx: Transaction, ids: list[str], table: Table, key: str | None = None) -> list[Hold]:
    columns = catalog.columns(tx, table)
    return tx.fetch(
        Hold,
        SQL.point.format(where_it_points=SQL.where_it_points, fields=SQL.fields),
        ids=ids,
        key=key,
        label=table.label,
        **table.place,
        columns=list(table.key_columns),
        oid=catalog.relation(tx, table).oid,
        numbers=[columns[name].number for name in table.key_columns],
    )


def _require_terms(tx: Transaction, reason: str, ends_at: datetime | None) -> None:
    if not reason.strip():
        raise UsageError("a hold needs a reason")
    if ends_at and ends_at <= tx.now():
        raise UsageError("the hold's end has already passed")


def _exact_key(tx: Transaction, table: Table, typed: str) -> str:
    """The key as PostgreSQL prints it."""
    key = table.row_key
    parts = typed_parts(typed) if len(key.parts) > 1 else [typed]
    if not key.parts:
        raise UsageError(f"{table.label} has no key, so a hold cannot name one of its rows")
    with suppress(psycopg.DataError, ValueError), tx.savepoint():
        values = {f"part_{n}": value for n, value in enumerate(parts)}
        tests = [
            compose(f"{{}} = %({n})s", part) for n, part in zip(values, key.parts, strict=True)
        ]
        query = compose(
            "SELECT {} FROM {} WHERE {} LIMIT 1", key.text, table.sql, join(" AND ", tests)
        )
        if (exact := tx.value(query, **values)) is not None:
            return str(exact)
    raise NotFoundError(f"{table.label} has no row with the key {typed}")


def _record(tx: Transaction, settings: Settings, actor: Actor, action: Action, hold: Hold) -> None:
    # The reason stays out: it may name a person, and audit records cannot be erased.
    details, mask = (
        {"hold": hold.part_of or hold.id, "ends_at": hold.ends_at},
        mask_of(tx, settings, hold.table),
    )
    record(tx, actor, action, table=mask, keys=[hold.row_key], details=details)
