"""Reads every table once, for all requests. SQL narrows the rows, and Python compares."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import NoneType
from uuid import UUID

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Queries, Query, Table, Transaction, catalog
from orchestration.database.giving_way import patiently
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
_SECONDS_OF_THE_CATALOGUE = 5
_SECONDS_FOR_SMALL_TABLES = 0.1
# A larger value is read in pieces of this size. A multiple of four keeps Base64 whole.
PIECE = 2_000_000

_WHAT = {
    NoneType: "the identifier",
    FurtherIdentifier: "another identifier of theirs",
    TellingValue: "a name, number or text of theirs",
}

Hits = dict[Mention, set[Hit]]
Pending = deque[tuple[Table, str | None]]  # each with the last key that has been read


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
        """The scan resumes after what `clean` lists as already searched."""
        self._scope, self._map, self._sought = scope, data_map, sought
        self.scan = Scan(clean=dict(clean))
        self._with_hits = set[str]()
        self._last: Transaction | None = None
        self._catalogue_good_until = 0.0
        self.passes_over: Callable[[Mention], bool] = lambda _: False

    def run(
        self, progress: Callable[[str], None], between: Callable[[], None] = lambda: None
    ) -> Scan:
        """`between` is called outside any transaction, and so may write."""
        pending: Pending = deque()
        scan, reasons = self.scan, self._scope.settings.privacy.not_searched
        with self._scope.database.transaction(read_only=True) as tx:
            self._list_tables(tx)
        for label, table in scan.tables.items():
            if reason := reasons.get(label) or reasons.get(f"{table.schema}.{table.name}"):
                scan.left_out.append(Line(table=label, rows=0, note=reason))
            elif scan.clean.get(label) != "":
                pending.append((table, scan.clean.get(label)))
        while pending:
            between()
            patiently(partial(self._take_steps, pending, progress))
        return scan

    def _take_steps(self, pending: Pending, progress: Callable[[str], None]) -> None:
        """One transaction: for one step of a large table, or for several small tables."""
        last, self._last = self._last, None
        with self._scope.database.transaction(read_only=True, statement_timeout="0") as tx:
            # Transactions in quick succession share what they have read of the catalogue.
            if last and time.monotonic() < self._catalogue_good_until:
                tx.remember_as(last)
            else:
                self._catalogue_good_until = time.monotonic() + _SECONDS_OF_THE_CATALOGUE
            end = time.monotonic() + _SECONDS_FOR_SMALL_TABLES
            while True:
                table, after = pending[0]
                progress(table.label)
                if (until := self._step(tx, table, after)) is not None:
                    pending[0] = table, until
                    break
                pending.popleft()
                if not pending or time.monotonic() > end:
                    break
        self._last = tx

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

    def _step(self, tx: Transaction, table: Table, after: str | None) -> str | None:
        """Return the last key read, unless that was all.

        Steps go by key, since an update could move a row into pages that have been read.
        """
        scan, label = self.scan, table.label
        if has_error(table_problems(tx, Table.named(table.schema, table.name))):
            scan.unread.append(label)
            return None
        step, until = _next_step(tx, table, after)
        where = compose("{} AND {}", step, own_copies.searched_rows(table))
        for mention, hit in self._hits(tx, table, where, after=after, until=until):
            scan.hits[hit.request][mention].add(hit)
            self._with_hits.add(label)
        if label not in self._with_hits and (not until or self._may_be_stored(tx, table, until)):
            scan.clean[label] = until or ""
        return until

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
        likes = self._sought.likes
        # A large value is passed over here, and marked by an empty text.
        values = [
            compose(
                "CASE WHEN {} THEN '' WHEN {} THEN {} END",
                _is_large(columns[name]),
                _test_of(columns[name], text, likes),
                text,
            )
            for name, text in texts.items()
        ]
        # The planner would expect a bare test to pass most rows, and not scan in parallel.
        tests = [
            compose(
                "CASE WHEN {} THEN true ELSE {} END",
                _is_large(columns[name]),
                _test_of(columns[name], text, likes),
            )
            for name, text in texts.items()
        ]
        parts = key.text, join(", ", values), table.sql, where, join(" OR ", tests)
        query = compose("SELECT {}, {} FROM {} WHERE {} AND ({})::int = 1", *parts)
        given, large = {"pattern": pattern, "likes": likes, **bounds}, set[str]()
        for row_key, *found in tx.tuples_one_by_one(query, **given):
            for name, text in zip(texts, found, strict=True):
                if text is not None and not self.passes_over(
                    at := Mention(table.label, name, row_key or "")
                ):
                    large |= set() if text else {name}
                    yield from ((at, hit) for hit in self._sought.hits_in(text))
        for name in sorted(large):
            query = _in_pieces(table, key, columns[name], where, likes)
            for row_key, text in tx.tuples_one_by_one(query, **given):
                at = Mention(table.label, name, row_key or "")
                yield from ((at, hit) for hit in self._sought.hits_in(text))


def _next_step(tx: Transaction, table: Table, after: str | None) -> tuple[Query, str | None]:
    """The next step's condition, and the step's last key unless the table ends there."""
    size, rows = catalog.size(tx, table)
    if (size <= STEP_BYTES and after is None) or not (columns := catalog.best_key(tx, table)):
        return compose("true"), None
    key = identifier(columns[0])
    rest = compose("true") if after is None else compose("{} > %(after)s", key)
    query = SQL.end_of_step.format(key=key, table=table.sql, after=rest)
    until = tx.value(query, after=after, rows=(rows or size // 100) * STEP_BYTES // max(size, 1))
    return rest if until is None else compose("{} AND {} <= %(until)s", rest, key), until


def _is_large(column: catalog.Column) -> Query:
    """Neither measure has to read the value."""
    is_plain = column.base_type in ("bytea", "text")
    size = "octet_length({})" if is_plain else "pg_column_size({})"
    return compose(f"{size} > {{}}", identifier(column.name), literal(PIECE))


def _in_pieces(
    table: Table, key: Key, column: catalog.Column, where: Query, likes: list[bytes]
) -> Query:
    is_binary = column.base_type == "bytea"
    text = compose("encode(piece, 'escape')" if is_binary else "piece")
    return SQL.in_pieces.format(
        key=key.text,
        content=compose("{}" if is_binary else "{}::text", identifier(column.name)),
        table=table.sql,
        where=compose("{} AND {}", where, _is_large(column)),
        size=literal(PIECE),
        text=text,
        test=_test_of(column, text, likes),
    )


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
