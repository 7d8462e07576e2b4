"""A change to one table: which columns get what, or that the rows go."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import psycopg

from orchestration.data_map.fields import AnyTreatment, Field
from orchestration.data_map.pseudonyms import ERASED, Pseudonyms
from orchestration.data_map.random_values import random_sql
from orchestration.data_map.related import RelatedLink
from orchestration.database import Query, Table, Transaction, catalog
from orchestration.database.isolation import RowRefusedError
from orchestration.database.keys import Key
from orchestration.database.queries import compose, expression, identifier, join, literal, verbatim
from orchestration.settings.tables import Constant, RelatedTable

Values = dict[str, dict[str, str | None]]  # by field and row key
_SHORTEST_TELLING_VALUE = 4


@dataclass(frozen=True)
class Written:
    """The rows that one statement changed or deleted."""

    change: "Change"
    keys: list[str]
    rows: Sequence[tuple[str | None, ...]] = ()  # each with its key, and then what it `returns`

    @property
    def table(self) -> Table:
        return self.change.table


@dataclass(frozen=True)
class Change:
    table: Table
    deletes: bool = False
    personal: Mapping[str, AnyTreatment] = field(default_factory=dict)
    stamps: Mapping[str, str] = field(default_factory=dict)  # SQL, by reference column
    set: Mapping[str, str] = field(default_factory=dict)  # SQL, by real column; replaces stamps
    returns: tuple[str, ...] = ()  # columns, as text
    link: RelatedLink | None = None  # to a rule's table
    by: Key | None = None  # what chooses the rows, in place of their key
    within: Query | None = None  # true of all the rows, which are locked; it prunes partitions
    rewrites: catalog.Column | None = None  # it gets a new text for each row
    columns: Mapping[str, catalog.Column] = field(default_factory=dict)  # `random` must fit them

    @classmethod
    def related(cls, owner: Table, given: Sequence[RelatedTable]) -> tuple[Self, ...]:
        tables = [Table.own(f"{owner.setting}.related", each) for each in given]
        return tuple(
            cls(
                table,
                deletes=each.action == "delete",
                personal=each.personal,
                link=RelatedLink(table, owner, each.link),
            )
            for table, each in zip(tables, given, strict=True)
        )

    @property
    def command(self) -> str:
        return "DELETE" if self.deletes else "UPDATE"

    @property
    def chosen_by(self) -> Key:
        return self.by or self.table.row_key

    @property
    def takes_owned_rows(self) -> bool:
        return bool(self.link and self.link.edge.owner_points)

    def fitted(self, tx: Transaction) -> Self:
        has_random = self.fields_with("random") and not self.columns
        return replace(self, columns=catalog.columns(tx, self.table)) if has_random else self

    def choose(self, tx: Transaction, keys: Collection[str]) -> Collection[str]:
        """The values of `chosen_by` for these keys of a rule's table. Ask before any write."""
        return self.link.values_of(tx, keys) if self.link else keys

    def fields_with(self, treatment: str) -> list[str]:
        return [name for name, how in self.personal.items() if how == treatment]

    @cached_property
    def assignments(self) -> dict[str, Query]:
        """By column. Pseudonyms are looked up in the parameter `new`."""
        scrubs: dict[str, Query] = {}
        for name, how in self.personal.items():
            if how != "derived":
                part = Field.parse(name)
                so_far = scrubs.get(part.column, identifier(part.column))
                scrubs[part.column] = part.set_to(partial(self._new_value, name, how), so_far)
        if column := self.rewrites:
            text = _looked_up(column.name, self.table.row_key.text)
            scrubs[column.name] = compose("CAST({} AS {})", text, verbatim(column.base_type))
        own = {name: expression(value) for name, value in self.set.items()}
        stamps = {name: expression(value) for name, value in self.stamps.items()}
        return scrubs | (own or self.table.writable(**stamps))

    def statement(self, parameter: str = "keys") -> Query:
        table = self.table
        action = (
            compose("DELETE FROM {}", table.sql)
            if self.deletes
            else compose("UPDATE {} SET {}", table.sql, table.set_clause(self.assignments))
        )
        where = self._chooses(parameter)
        returned = [table.row_key.text, *(Field(column).text for column in self.returns)]
        return compose("{} WHERE {} RETURNING {}", action, where, join(", ", returned))

    @property
    def is_unscrubbed(self) -> Query:
        """True for a row that this change should have left otherwise."""
        tests = [Field.parse(name).is_unscrubbed(how) for name, how in self.personal.items()]
        return compose("({})", join(" OR ", [compose(str(self.deletes)), *tests]))

    @property
    def fields_to_read(self) -> list[str]:
        """What `apply` needs to know of the rows as they were."""
        return list(self.personal) if self.fields_with("derived") else self.fields_with("pseudonym")

    @property
    def texts_to_read(self) -> list[Query]:
        """A path may have several values in one row, and gives them as a JSON list."""
        return [
            compose("to_json(ARRAY({}))::text", part.texts) if part.path else part.text
            for part in map(Field.parse, self.fields_to_read)
        ]

    def read(self, tx: Transaction, keys: Collection[str]) -> Values:
        """Read all changes' rows before applying any: a trigger may overwrite the next table's."""
        if self.deletes or not (names := self.fields_to_read):
            return {}
        query = compose(
            "SELECT {}, {} FROM {} WHERE {} FOR UPDATE",
            self.table.row_key.text,
            join(", ", self.texts_to_read),
            self.table.sql,
            self.chosen_by.matches(),
        )
        rows = tx.tuples(query, **self.chosen_by.parameters(keys))
        return {name: {row[0]: row[n] for row in rows} for n, name in enumerate(names, start=1)}

    def apply(
        self, tx: Transaction, keys: Collection[str], old: Values, pseudonyms: Pseudonyms
    ) -> list[Written]:
        """`old` is what `read` has returned, or the texts for the column that it `rewrites`."""
        new = {
            name: pseudonyms.of_each(_by_digest(old[name]) if Field.parse(name).path else old[name])
            for name in self.fields_with("pseudonym")
            if old
        }
        new |= old if self.rewrites else {}
        if new and len(keys) == 1 and not self.rewrites:
            try:
                with tx.savepoint():
                    written = self.write(tx, keys, new)
            except psycopg.errors.UniqueViolation:
                written = self.write(tx, keys, _made_unique(new))
        else:
            written = self.write(tx, keys, new)
        has_derived = old and self.fields_with("derived")
        return [written, *(self._clear_derived(tx, keys, old) if has_derived else [])]

    def is_done(self, tx: Transaction, keys: Collection[str]) -> bool:
        """A trigger or a policy can undo a change, or add rows, without any error."""
        query = "SELECT true FROM {} WHERE {} AND {} LIMIT 1"
        left = compose(query, self.table.sql, self._chooses(), self.is_unscrubbed)
        return not tx.value(left, **self.chosen_by.parameters(keys))

    def write(self, tx: Transaction, keys: Collection[str], new: Values) -> Written:
        rows = tx.tuples(self.statement(), **self.chosen_by.parameters(keys), new=json.dumps(new))
        changed = [row[0] for row in rows]
        by_own_key = not (self.by or self.table.key_is_shared)
        if by_own_key and len(changed) > len(set(changed) & set(keys)):
            raise RowRefusedError(f"its key names more than one row of {self.table.label}")
        if self.within and len(changed) < len(keys):
            raise RowRefusedError(f"the change did not reach its row of {self.table.label}")
        return Written(self, changed, rows)

    def _chooses(self, parameter: str = "keys") -> Query:
        by_key = self.chosen_by.matches(parameter)
        return compose("{} AND {}", by_key, self.within) if self.within else by_key

    def _new_value(self, name: str, how: AnyTreatment, old: Query) -> Query:
        key = self.table.row_key.text
        if how == "pseudonym":
            digest = compose("encode(sha256(convert_to({}, 'UTF8')), 'hex')", old)
            return _looked_up(name, digest if Field.parse(name).path else key)
        if how == "random":
            return random_sql(self.columns.get(name))
        if how == "placeholder":
            return compose("{} || ({})", literal(ERASED), key)
        return literal(how.constant if isinstance(how, Constant) else None)

    def _clear_derived(self, tx: Transaction, keys: Collection[str], old: Values) -> list[Written]:
        """A trigger that skips NULL leaves a derived column as it was, so empty that too."""
        written, new, columns = [], self.read(tx, keys), catalog.columns(tx, self.table)
        for name in self.fields_with("derived"):
            stale = [
                key for key, value in new[name].items() if value and value == old[name].get(key)
            ]
            if stale and not columns[Field.parse(name).column].is_generated:
                clearing = Change(self.table, personal={name: "null"})
                written.append(clearing.write(tx, stale, {}))
        new = self.read(tx, keys) if written else new
        for name in self.fields_with("derived"):
            for key, value in new[name].items():
                removed = (old[f].get(key) for f in old if old[f].get(key) != new[f][key])
                if value == old[name].get(key) and any(_alike(value, each) for each in removed):
                    raise RowRefusedError(f"{self.table.label}.{name} kept its value")
        return written


def _looked_up(name: str, by: Query) -> Query:
    return compose("%(new)s::jsonb -> {} ->> ({})", literal(name), by)


def _by_digest(lists: Mapping[str, str | None]) -> dict[str, str | None]:
    """The old values themselves must not travel in a statement, which the server may log."""
    values = (value for text in lists.values() for value in json.loads(text or "[]") if value)
    return {hashlib.sha256(value.encode()).hexdigest(): value for value in values}


def _alike(one: str | None, other: str | None) -> bool:
    short, long = sorted(
        (re.sub(r"\W", "", (text or "").lower()) for text in (one, other)), key=len
    )
    return len(short) >= _SHORTEST_TELLING_VALUE and short in long


def _made_unique(new: Values) -> Values:
    return {
        column: {key: value and f"{value.partition('#')[0]}#{key}" for key, value in rows.items()}
        for column, rows in new.items()
    }
