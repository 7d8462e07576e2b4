"""An application's table as the settings describe it.

Queries read it through `view`, under the reference names, and PostgreSQL flattens that
subquery away. Writes go to the real columns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from orchestration.common.errors import UsageError
from orchestration.database.connection import Transaction
from orchestration.database.keys import Key
from orchestration.database.queries import Query, compose, expression, identifier, join
from orchestration.database.table_facts import SQL, about, facts
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE, ColumnKind
from orchestration.settings.tables import ColumnSource, Expression, KeyedTable, TableMapping


@dataclass(frozen=True)
class Table:
    setting: str
    schema: str
    name: str
    sources: Mapping[str, ColumnSource | None]  # by reference name; None: declared absent
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)
    meanings: Mapping[str, Query] = field(default_factory=dict)
    on_update: Mapping[str, str] = field(default_factory=dict)
    not_personal: tuple[str, ...] = ()
    unused: tuple[ColumnSource, ...] = ()
    # A table that the settings name must exist. One that is only assumed may be absent.
    declared: bool = True
    only: bool = False  # without the tables that inherit from it
    key_is_shared: bool = False  # it has no key, so a link stands in, which names several rows
    compound_key: tuple[str, ...] = ()  # in place of the source `id`

    @classmethod
    def named(cls, schema: str, name: str, *key: str) -> Self:
        """A table that is known from the catalogue, and not from the settings."""
        return cls("", schema, name, {}).keyed_by(*key)

    @classmethod
    def reference(cls, settings: Settings, name: str) -> Self:
        mapping: TableMapping = getattr(settings.tables, name)
        reference = REFERENCE[name]
        sources: dict[str, ColumnSource | None] = {
            column: None if column in mapping.absent else mapping.columns.get(column, column)
            for column in reference.columns
        }
        meanings = {
            meaning: expression(mapping.meanings[meaning])
            if meaning in mapping.meanings
            else compose(f"{{}} {test}", _read(sources[column], reference.columns[column]))
            for meaning, (column, test) in reference.meanings.items()
        }
        return cls(
            setting=f"tables.{name}",
            schema=mapping.schema_name,
            name=mapping.table or name,
            sources=sources,
            kinds=reference.columns,
            meanings=meanings,
            on_update=mapping.on_update,
            not_personal=mapping.not_personal,
            unused=tuple(mapping.columns.get(column, column) for column in reference.unused),
            declared=bool(mapping.model_fields_set),
            only=mapping.only,
        )

    @classmethod
    def own(cls, setting: str, given: KeyedTable, **sources: ColumnSource | None) -> Self:
        return cls(
            setting=setting,
            schema=given.schema_name,
            name=given.table,
            sources=sources,
            kinds={"counts_from": "timestamptz"},
            on_update=given.on_update,
            not_personal=given.not_personal,
            only=given.only,
        ).keyed_by(*given.key_columns)

    def keyed_by(self, *columns: str) -> Self:
        sources = {name: source for name, source in self.sources.items() if name != "id"}
        if len(columns) == 1:
            return replace(self, sources={"id": columns[0], **sources}, compound_key=())
        return replace(self, sources=sources, compound_key=columns)

    @cached_property
    def label(self) -> str:
        """How audit records, holds and messages name this table."""
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"

    @cached_property
    def sql(self) -> Query:
        return compose("ONLY {}" if self.only else "{}", identifier(self.schema, self.name))

    @property
    def place(self) -> dict[str, str]:
        return {"schema": self.schema, "name": self.name}

    @property
    def key_columns(self) -> tuple[str, ...]:
        return (column,) if (column := self.column_name("id")) else self.compound_key

    @cached_property
    def row_key(self) -> Key:
        return Key.of(*self.key_columns)

    @property
    def key(self) -> Query:
        return self.read("id")

    def has(self, column: str) -> bool:
        return self.sources.get(column) is not None

    def column_name(self, column: str) -> str | None:
        source = self.sources.get(column)
        return source if isinstance(source, str) else None

    def read(self, column: str) -> Query:
        return _read(self.sources[column], self.kinds.get(column, "key"))

    def meaning_as_text(self, name: str) -> str:
        """As a person would write it in the settings."""
        sql = self.meanings[name].as_string().replace("%%", "%")
        return " ".join(sql.split()).replace(" ::", "::")

    def view(self, where: Query | None = None, /, **extra: Query) -> Query:
        columns = {"id": self.row_key.text} if self.compound_key else {}
        columns |= {column: self.read(column) for column in self.sources}
        columns |= {name: compose("({}) IS TRUE", test) for name, test in self.meanings.items()}
        selected = (
            compose("{} AS {}", value, identifier(name))
            for name, value in (columns | extra).items()
        )
        rows = compose("{} WHERE {}", self.sql, where) if where else self.sql
        return compose("(SELECT {} FROM {})", join(", ", selected), rows)

    def writable(self, **values: Query) -> dict[str, Query]:
        """Values by reference name, rekeyed by real column. Absent columns are left out."""
        for column in values:
            if isinstance(self.sources[column], Expression):
                raise UsageError(
                    f"{self.setting}.columns.{column} is an expression, but Upkeep has to write "
                    "it; name a column, or give the job its own `set`"
                )
        return {real: value for name, value in values.items() if (real := self.column_name(name))}

    def set_clause(self, assignments: Mapping[str, Query]) -> Query:
        always = {column: expression(value) for column, value in self.on_update.items()}
        return join(
            ", ",
            (
                compose("{} = {}", identifier(column), value)
                for column, value in {**always, **assignments}.items()
            ),
        )

    def exists(self, tx: Transaction) -> bool:
        return bool(facts(tx, about(SQL.exists), self.schema, self.name))


def _read(source: ColumnSource | None, kind: ColumnKind) -> Query:
    if source is None:
        return compose(f"NULL::{'text' if kind == 'key' else kind}")
    return expression(source.sql) if isinstance(source, Expression) else identifier(source)
