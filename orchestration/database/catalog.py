"""What PostgreSQL knows about a table."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from orchestration.database.connection import Transaction
from orchestration.database.queries import Queries, Query, Template, compose, verbatim
from orchestration.database.table_facts import WITH_DESCENDANTS, CatalogRows, about, facts
from orchestration.database.tables import Table

SQL = Queries(__file__, "catalog.sql")
_FOREIGN_KEYS_TO = SQL.foreign_keys.format(
    which=compose("confrelid = ANY (ARRAY{})", WITH_DESCENDANTS)
)


@dataclass(frozen=True)
class Relation:
    oid: int
    kind: str  # pg_class.relkind
    family: list[int]  # itself, and all that partitioning or inheritance joins to it
    children: list[str]


@dataclass(frozen=True)
class Column:
    name: str
    number: int
    type: str
    base_type: str  # under a domain, and without a length
    category: str  # pg_type.typcategory
    not_null: bool
    max_length: int | None
    is_generated: bool
    in_unique_index: bool
    is_indexed: bool

    @property
    def type_sql(self) -> Query:
        return verbatim(self.type)

    @property
    def is_json(self) -> bool:
        return self.base_type in ("json", "jsonb")

    @property
    def names_large_object(self) -> bool:
        return self.base_type == "oid"

    @property
    def could_be_personal(self) -> bool:
        """Anything but a number, a time, a truth value, an enum or a UUID."""
        is_plain = self.category in "BDENRTV" or self.base_type in ("uuid", "uuid[]")
        is_numbers = self.base_type in ("smallint[]", "integer[]", "bigint[]")
        return self.names_large_object or not (is_plain or is_numbers)


@dataclass(frozen=True)
class CheckConstraint:
    name: str
    condition: str
    columns: list[str]


@dataclass(frozen=True)
class ForeignKey:
    schema: str
    name: str
    columns: list[str]
    target_schema: str
    target_name: str
    target_columns: list[str]
    deletes_along: bool
    follows_delete: bool  # by deleting, or by setting NULL or the default
    follows_update: bool
    is_temporal: bool  # its last columns overlap, and are not equal
    is_of_kin: bool = field(default=False, compare=False)  # only a parent or an heir declares it

    def __str__(self) -> str:
        return f"{self.table.label}.{', '.join(self.columns)}"

    @cached_property
    def table(self) -> Table:
        return Table.named(self.schema, self.name)

    @cached_property
    def target(self) -> Table:
        return Table.named(self.target_schema, self.target_name)


def rows_about(tx: Transaction, template: Template, table: Table, **more: str) -> CatalogRows:
    return facts(tx, about(template), table.schema, table.name, **more)


def _firsts(tx: Transaction, template: Template, table: Table, **more: str) -> list[Any]:
    return [row[0] for row in rows_about(tx, template, table, **more)]


def all_tables(tx: Transaction) -> list[Table]:
    return [Table.named(schema, name) for schema, name in tx.tuples(SQL.all_tables)]


def relation(tx: Transaction, table: Table) -> Relation:
    read = partial(rows_about, tx, SQL.relation, table)
    [row] = tx.remembered(("relation", table.schema, table.name), read)
    return Relation(*row)


def columns(tx: Transaction, table: Table) -> dict[str, Column]:
    def read() -> dict[str, Column]:
        return {row[0]: Column(*row) for row in rows_about(tx, SQL.columns, table)}

    return dict(tx.remembered(("columns", table.schema, table.name), read))


def partition_columns(tx: Transaction, table: Table) -> list[str]:
    return _firsts(tx, SQL.partition_columns, table)


def columns_of_heirs(tx: Transaction, table: Table) -> list[str]:
    """The columns that tables which inherit from this one have added, as `table.column`."""
    return tx.column(about(SQL.columns_of_heirs), **table.place)


def estimated_rows(tx: Transaction, table: Table) -> float:
    return float(*_firsts(tx, SQL.estimated_rows, table))


def size(tx: Transaction, table: Table) -> tuple[int, int]:
    """In bytes and in estimated rows, with its partitions."""
    [(in_bytes, in_rows)] = rows_about(tx, SQL.size, table)
    return in_bytes, in_rows


def generated_from(tx: Transaction, table: Table, column: str) -> list[str]:
    return tx.column(about(SQL.generated_from), **table.place, column=column)


def unique_keys(tx: Transaction, table: Table) -> list[tuple[str, ...]]:
    """The sets of columns that are unique in every row, the primary key first."""
    read = partial(_firsts, tx, SQL.unique_keys, table)
    return [tuple(key) for key in tx.remembered(("keys", table.schema, table.name), read)]


def best_key(tx: Transaction, table: Table) -> tuple[str, ...]:
    """The first unique key that is never NULL; empty if there is none."""
    known = columns(tx, table)
    keys = unique_keys(tx, table)
    return next((key for key in keys if all(known[name].not_null for name in key)), ())


def check_constraints(tx: Transaction, table: Table) -> list[CheckConstraint]:
    return [CheckConstraint(*row) for row in rows_about(tx, SQL.check_constraints, table)]


def foreign_keys(tx: Transaction) -> list[ForeignKey]:
    return tx.fetch(ForeignKey, SQL.foreign_keys.format(which=compose("conparentid = 0")))


def with_keys_of_kin(tx: Transaction, keys: list[ForeignKey]) -> list[ForeignKey]:
    """PostgreSQL does not inherit a foreign key, but its columns mean the same in an heir."""
    kin = defaultdict(list)
    for schema, name, *other in tx.tuples(SQL.kin):
        kin[schema, name].append(other)
    return keys + [
        replace(key, schema=schema, name=name, is_of_kin=True)
        for key in keys
        for schema, name, has in kin[key.schema, key.name]
        if {*key.columns} <= {*has}
    ]


def foreign_keys_to(tx: Transaction, table: Table) -> list[ForeignKey]:
    return [ForeignKey(*row) for row in facts(tx, _FOREIGN_KEYS_TO, table.schema, table.name)]


def rewrite_rules(tx: Transaction, table: Table, command: str) -> list[str]:
    return _firsts(tx, SQL.rewrite_rules, table, command=command)


def can_use_schema(tx: Transaction, table: Table) -> bool:
    return bool(
        tx.remembered(
            ("usable", table.schema), partial(tx.value, SQL.schema_usable, schema=table.schema)
        )
    )


def has_right(tx: Transaction, table: Table, right: str) -> bool:
    return any(_firsts(tx, SQL.has_right, table, right=right))


def columns_without_right(tx: Transaction, table: Table, right: str, names: list[str]) -> list[str]:
    return (
        [n for n in _firsts(tx, SQL.denied_columns, table, right=right) if n in names]
        if names
        else []
    )


def unusable_sequences(tx: Transaction, table: Table) -> list[str]:
    """The sequences behind the table's defaults, which an insert needs."""
    return tx.column(about(SQL.unusable_sequences), **table.place)


def has_row_security(tx: Transaction, table: Table) -> bool:
    return any(_firsts(tx, SQL.row_security_active, table))


def lacks_policy(tx: Transaction, table: Table, command: str) -> bool:
    return bool(tx.value(SQL.lacking_policy, **table.place, command=command))


def hides_rows(tx: Transaction, table: Table) -> bool:
    """Whether row-level security keeps any row from this role.

    A query cannot count what it may not see, but the plan of a full scan says how many rows
    its filter removed.
    """
    with tx.savepoint(undo=True):
        tx.configure(
            enable_indexscan="off",
            enable_indexonlyscan="off",
            enable_bitmapscan="off",
            enable_partition_pruning="off",
            max_parallel_workers_per_gather="0",
        )
        explain = "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT count(*) FROM {}"
        plan = tx.value(compose(explain, table.sql))[0]["Plan"]
    scans = [node for node in _own_nodes(plan) if "Relation Name" in node]
    return not scans or any(
        not scan["Actual Loops"] or scan.get("Rows Removed by Filter") for scan in scans
    )


def _own_nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    for child in node.get("Plans", []):
        if child["Parent Relationship"] not in ("InitPlan", "SubPlan"):
            yield from _own_nodes(child)
