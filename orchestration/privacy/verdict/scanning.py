"""Reads every table once, for all requests. SQL narrows the rows, and Python compares."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import NoneType
from uuid import UUID

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Queries, Query, Table, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.problems import has_error, table_problems
from orchestration.database.queries import compose, identifier, join, literal
from orchestration.privacy import own_copies
from orchestration.privacy.receipts import Line
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import Mention
from orchestration.privacy.verdict.notes import FurtherIdentifier, TellingValue
from orchestration.privacy.verdict.sought import BASE64, Hit, Sought

SQL = Queries(__file__)
# One transaction reads about this much, so that none holds back vacuum for long.
STEP_BYTES = 256_000_000

_WHAT = {
    NoneType: "the identifier",
    FurtherIdentifier: "another identifier of theirs",
    TellingValue: "a name, number or text of theirs",
}

Hits = dict[Mention, set[Hit]]


@dataclass
class Scan:
    tables: dict[str, Table] = field(default_factory=dict)
    views: set[str] = field(default_factory=set)  # the materialized ones
    hits: dict[UUID, Hits] = field(default_factory=lambda: defaultdict(lambda: defaultdict(set)))
    unread: list[str] = field(default_factory=list)
    left_out: list[Line] = field(default_factory=list)
    clean: dict[str, str] = field(default_factory=dict)  # as in `Notes`

    def note_on(self, label: str, hits: set[Hit]) -> str:
        kinds = {_WHAT[type(hit.of)] for hit in hits}
        return f"has {'; also '.join(sorted(kinds, reverse=True))}" + "; refresh it" * (
            label in self.views
        )


class Scanner:
    def __init__(
        self, scope: Scope, data_map: DataMap, sought: Sought, clean: Mapping[str, str]
    ) -> None:
        """It goes on from what is `clean`."""
        self._scope, self._map, self._sought = scope, data_map, sought
        self.scan = Scan(clean=dict(clean))

    def run(self, progress: Callable[[str], None]) -> Scan:
        scan, reasons = self.scan, self._scope.settings.privacy.not_searched
        with self._scope.database.transaction(read_only=True) as tx:
            self._list_tables(tx)
        for label, table in scan.tables.items():
            if reason := reasons.get(label) or reasons.get(f"{table.schema}.{table.name}"):
                scan.left_out.append(Line(table=label, rows=0, note=reason))
            elif scan.clean.get(label) != "":
                self._search(table, progress)
        return scan

    def _list_tables(self, tx: Transaction) -> None:
        tables = self.scan.tables
        for schema, name, is_view in tx.tuples(SQL.searchable):
            table = Table.named(schema, name)
            tables[table.label] = table
            self.scan.views |= {table.label} if is_view else set()
        for entry in self._scope.entries:
            if known := self._map.entries.get(entry.table.label):
                tables[known.label] = replace(known.table, only=False)
            elif entry.table.declared:
                tables[entry.table.label] = entry.table
        tables |= {each.label: each for each in (*own_copies.COPIES.values(), *own_copies.RECORDS)}

    def _search(self, table: Table, progress: Callable[[str], None]) -> None:
        """In steps by key, since an update could move a row into pages that have been read."""
        scan, label, is_clean = self.scan, table.label, True
        after: str | None = scan.clean.get(label)
        while True:
            progress(label)
            with self._scope.database.transaction(read_only=True, statement_timeout="0") as tx:
                if has_error(table_problems(tx, Table.named(table.schema, table.name))):
                    return scan.unread.append(label)
                where, until = _next_step(tx, table, after)
                for mention, hit in self._hits(tx, table, where, after=after, until=until):
                    scan.hits[hit.request][mention].add(hit)
                    is_clean = False
                if is_clean and (not until or self._may_be_stored(tx, table, until)):
                    scan.clean[label] = until or ""
            if (after := until) is None:
                return None

    def _may_be_stored(self, tx: Transaction, table: Table, key: str) -> bool:
        keyed = table.keyed_by(*catalog.best_key(tx, table))
        return mask_of(tx, self._scope.settings, keyed).shown(key) == key

    def _hits(
        self, tx: Transaction, table: Table, where: Query, **bounds: str | None
    ) -> Iterator[tuple[Mention, Hit]]:
        columns, pattern = catalog.columns(tx, table), self._sought.pattern
        texts = {name: text for name, column in columns.items() if (text := _text_of(column))}
        if not (texts and pattern):
            return
        has_key = table.key_columns and {*table.key_columns} <= {*columns}
        key = table.row_key if has_key else Key.of(*catalog.best_key(tx, table) or ["ctid"])
        tests = {
            name: _test_of(columns[name], text, self._sought.likes) for name, text in texts.items()
        }
        values = (compose("CASE WHEN {} THEN {} END", tests[name], texts[name]) for name in texts)
        parts = key.text, join(", ", values), table.sql, where, join(" OR ", tests.values())
        # The planner would expect the bare test to pass most rows, and not scan in parallel.
        query = compose("SELECT {}, {} FROM {} WHERE {} AND ({})::int = 1", *parts)
        for row_key, *found in tx.tuples_one_by_one(
            query, pattern=pattern, likes=self._sought.likes, **bounds
        ):
            for name, text in zip(texts, found, strict=True):
                for hit in self._sought.hits_in(text) if text else ():
                    yield Mention(table.label, name, row_key or ""), hit


def _next_step(tx: Transaction, table: Table, after: str | None) -> tuple[Query, str | None]:
    """Its condition, and its last key unless it reaches the end."""
    size, rows = tx.tuples(SQL.size, oids=catalog.relation(tx, table).family)[0]
    if (size <= STEP_BYTES and after is None) or not (columns := catalog.best_key(tx, table)):
        return compose("true"), None
    key = identifier(columns[0])
    rest = compose("true") if after is None else compose("{} > %(after)s", key)
    query = SQL.end_of_step.format(key=key, table=table.sql, after=rest)
    until = tx.value(query, after=after, rows=(rows or size // 100) * STEP_BYTES // max(size, 1))
    return rest if until is None else compose("{} AND {} <= %(until)s", rest, key), until


def _test_of(column: catalog.Column, text: Query, likes: list[bytes]) -> Query:
    if column.category == "S":
        text = SQL.with_base64.format(text=text, base64=literal(f"^{BASE64}$"))
    test = compose('{} COLLATE "C" ~* %(pattern)s', text)
    return compose("({} OR {})", test, SQL.like_any.format(text=text)) if likes else test


def _text_of(column: catalog.Column) -> Query | None:
    if column.base_type == "bytea":
        return compose("encode({}, 'escape')", identifier(column.name))
    is_plain = column.category in "BDEGINRTV" or column.base_type in ("uuid", "macaddr", "vector")
    return None if is_plain else compose("{}::text", identifier(column.name))
