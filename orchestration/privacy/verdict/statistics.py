"""PostgreSQL keeps samples of a table's values for its planner, and an erasure leaves them."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import product
from math import inf

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.erased import treatments_of
from orchestration.data_map.fields import Field
from orchestration.database import Queries, Transaction, catalog
from orchestration.database.queries import compose, identifier, join, literal
from orchestration.privacy.receipts import Line

SQL = Queries(__file__)


def tables_with_samples(
    tx: Transaction, data_map: DataMap, rows: Mapping[str, set[str]]
) -> Iterator[str]:
    """Ask before the erasure."""
    rarest = _rarest_samples(tx, data_map, rows)
    for label, keys in rows.items():
        entry = data_map.entries[label]
        if not keys or entry.on_erasure == "keep":
            continue
        table, names = entry.table, {Field.parse(name).column for name in treatments_of(entry)}
        for name, column in (
            catalog.columns(tx, table).items() if entry.on_erasure == "delete" else ()
        ):
            names |= {name} if column.could_be_personal and name not in entry.classed else set()
        family = catalog.relation(tx, table).family
        # Most tables need no closer look. A key that several rows share stands for any number.
        most = 2 * len(keys) + 1 if table.key_columns in catalog.unique_keys(tx, table) else inf
        if all(rarest[place] > most for place in product(family, names) if place in rarest):
            continue
        values = (compose("({}, concat({}))", literal(n), identifier(n)) for n in sorted(names))
        query = SQL.in_statistics.format(
            table=table.sql, values=join(", ", values), chosen=table.row_key.matches()
        )
        if tx.value(query, **table.row_key.parameters(keys), oids=family):
            yield table.label


def _rarest_samples(
    tx: Transaction, data_map: DataMap, rows: Mapping[str, set[str]]
) -> dict[tuple[int, str], float]:
    """By table and column, the fewest rows that have one of the sampled values."""
    tables = (data_map.table(label) for label, keys in rows.items() if keys)
    oids = [oid for table in tables for oid in catalog.relation(tx, table).family]
    return {(oid, name): count for oid, name, count in tx.tuples(SQL.rarest_samples, oids=oids)}


def analyze_again(tx: Transaction, data_map: DataMap, stale: dict[str, datetime]) -> Iterator[Line]:
    """A table whose statistics could not be renewed stays in `stale`, and gets a line."""
    for label in [label for label in stale if label in data_map.entries]:
        table = data_map.table(label).keyed_by()
        oid = catalog.relation(tx, table).oid
        [(may_analyze, was_analyzed)] = tx.tuples(SQL.may_analyze, oid=oid, since=stale[label])
        if not tx.value(compose("SELECT true FROM {} LIMIT 1", table.sql)):
            cause = "ANALYZE keeps those of an empty table"
        elif may_analyze or was_analyzed:
            if not was_analyzed:
                tx.run(compose("ANALYZE {}", identifier(table.schema, table.name)))
            del stale[label]
            continue
        else:
            cause = "have its owner run ANALYZE"
        yield Line(table=f"{label} (statistics)", rows=1, note=f"hold an erased value; {cause}")
