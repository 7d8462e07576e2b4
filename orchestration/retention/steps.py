"""A rule's change to one table: which columns get what, or that the rows go."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import psycopg

from orchestration.database import Queries, Query, Table, Transaction
from orchestration.database.isolation import RowRefusedError
from orchestration.database.queries import compose, expression, identifier, join, literal
from orchestration.settings.tables import Constant, RelatedTable, Treatment

SQL = Queries(__file__)

Values = dict[str, dict[str, str | None]]  # of the pseudonym columns, by column and row key


@dataclass(frozen=True)
class Step:
    table: Table
    link: str = "id"  # the column that holds the ruled row's key
    deletes: bool = False
    personal: Mapping[str, Treatment] = field(default_factory=dict)
    stamps: Mapping[str, str] = field(default_factory=dict)  # SQL, by reference column
    set: Mapping[str, str] = field(default_factory=dict)  # SQL, by real column; replaces stamps

    @classmethod
    def related(cls, setting: str, given: Sequence[RelatedTable]) -> tuple[Self, ...]:
        return tuple(
            cls(
                Table.own(f"{setting}.related", each, link=each.link),
                link="link",
                deletes=each.action == "delete",
                personal=each.personal,
            )
            for each in given
        )

    @property
    def pseudonym_columns(self) -> list[str]:
        return [column for column, how in self.personal.items() if how == "pseudonym"]

    def fixed_assignments(self) -> dict[str, Query]:
        """All but the pseudonyms, which differ from row to row."""
        assignments = {column: expression(value) for column, value in self.set.items()}
        stamps = {column: expression(value) for column, value in self.stamps.items()}
        scrubs = {
            column: literal(how.constant if isinstance(how, Constant) else None)
            for column, how in self.personal.items()
            if how not in ("pseudonym", "derived")
        }
        return scrubs | (assignments or self.table.writable(**stamps))

    @cached_property
    def statement(self) -> Query:
        where = compose("{} = ANY (%(keys)s)", self.table.read(self.link))
        if self.deletes:
            return compose("DELETE FROM {} WHERE {}", self.table.sql, where)
        lookups = {
            column: compose("%(new)s::jsonb -> {} ->> {}::text", literal(column), self.table.key)
            for column in self.pseudonym_columns
        }
        assignments = self.table.set_clause(self.fixed_assignments() | lookups)
        return compose("UPDATE {} SET {} WHERE {}", self.table.sql, assignments, where)

    def unscrubbed(self) -> Query:
        """True for a row that still has personal data."""
        tests = [compose("false")]
        for name, how in self.personal.items():
            column = identifier(name)
            if isinstance(how, Constant):
                tests.append(compose("{} <> {}", column, literal(how.constant)))
            elif how == "pseudonym":
                tests.append(SQL.not_a_pseudonym.format(column=compose("{}::text", column)))
            elif how == "derived":
                tests.append(compose("strpos({}::text, '@') > 0", column))
            else:
                tests.append(compose("{} IS NOT NULL", column))
        return compose("({})", join(" OR ", tests))

    def originals(self, tx: Transaction, keys: list[str]) -> Values:
        """Read these before any step is applied: a trigger may overwrite the next table's."""
        columns = self.pseudonym_columns
        if not columns:
            return {}
        query = compose(
            "SELECT {}::text, {} FROM {} WHERE {} = ANY (%(keys)s) FOR UPDATE",
            self.table.key,
            join(", ", (compose("{}::text", identifier(column)) for column in columns)),
            self.table.sql,
            self.table.read(self.link),
        )
        rows = tx.tuples(query, keys=keys)
        return {
            column: {row[0]: row[place] for row in rows}
            for place, column in enumerate(columns, start=1)
        }

    def apply(self, tx: Transaction, keys: list[str], new: Values) -> None:
        if not new or len(keys) > 1:
            tx.run(self.statement, keys=keys, new=json.dumps(new))
            return
        try:
            with tx.savepoint():
                tx.run(self.statement, keys=keys, new=json.dumps(new))
        except psycopg.errors.UniqueViolation:
            tx.run(self.statement, keys=keys, new=json.dumps(_made_unique(new)))

    def keys_linked_to(self, tx: Transaction, keys: list[str]) -> frozenset[str]:
        """The keys of this table's rows that belong to these ruled rows."""
        query = "SELECT {}::text FROM {} WHERE {} = ANY (%(keys)s)"
        parts = self.table.key, self.table.sql, self.table.read(self.link)
        return frozenset(tx.column(compose(query, *parts), keys=keys))

    def require_done(self, tx: Transaction, keys: list[str]) -> None:
        """A trigger or a policy can undo a change without any error."""
        if not self.deletes and not self.personal:
            return
        left = compose("true") if self.deletes else self.unscrubbed()
        query = "SELECT true FROM {} WHERE {} = ANY (%(keys)s) AND {} LIMIT 1"
        if tx.value(compose(query, self.table.sql, self.table.read(self.link), left), keys=keys):
            raise RowRefusedError(f"data was still in {self.table.label} after the change")


def _made_unique(new: Values) -> Values:
    return {
        column: {key: value and f"{value.partition('#')[0]}#{key}" for key, value in rows.items()}
        for column, rows in new.items()
    }
