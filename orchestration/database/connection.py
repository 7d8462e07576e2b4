"""Pooled connections, each lent for one transaction. They keep no state, so poolers work."""

import json
import logging
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar
from uuid import uuid4

import psycopg
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import RowFactory, class_row, tuple_row
from psycopg_pool import ConnectionPool

from orchestration.database.encoding import Encoding
from orchestration.database.giving_way import HeldLocks, LockWatch, ReadingLocks, YieldingLocks
from orchestration.database.queries import Query
from orchestration.settings.durations import Months
from orchestration.settings.sections import DatabaseSettings

Shape = TypeVar("Shape")

# The pool logs each lost connection, which the caller learns of anyway.
logging.getLogger("psycopg.pool").setLevel(logging.CRITICAL)

_MOST_CONNECTIONS = 20
_SECONDS_TO_WAIT_FOR_ONE = 10
_CONNECTION_DEFAULTS = {
    "application_name": "upkeep",
    "client_encoding": "UTF8",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "tcp_user_timeout": 60_000,
}

_CONFIGURE = "SELECT set_config(key, value, true) FROM json_each_text(%(settings)s)"
# For a role named upkeep, "$user" puts Upkeep's schema first on the search path. The
# application's triggers would then find upkeep.events where they mean their own table.
_BEGIN = f"""SELECT pg_backend_pid()::text UNION ALL {_CONFIGURE} UNION ALL
SELECT set_config('search_path', coalesce(string_agg(quote_ident(name), ','), ''), true)
FROM unnest(current_schemas(false)) AS name WHERE name <> 'upkeep'"""


class _MonthsDumper(Dumper):
    oid = psycopg.postgres.types["interval"].oid

    def dump(self, months: Months) -> bytes:
        return b"%d months" % months.count


psycopg.adapters.register_dumper(Months, _MonthsDumper)


def milliseconds(duration: timedelta) -> str:
    return str(min(max(1, duration // timedelta(milliseconds=1)), 2**31 - 1))


def _array(texts: list[str]) -> str:
    escaped = "\0".join(texts).replace("\\", "\\\\").replace('"', '\\"')
    if escaped.count("\0") != len(texts) - 1:
        raise psycopg.DataError("text cannot hold NUL")
    return '{"' + escaped.replace("\0", '","') + '"}'


class Transaction:
    def __init__(self, connection: psycopg.Connection[Any], locks: HeldLocks) -> None:
        self.connection = connection
        self._locks = locks
        self.encoding = Encoding(connection)
        self._remembered: dict[Hashable, Any] = {}

    def remembered(self, name: Hashable, read: Callable[[], Shape]) -> Shape:
        """For what the catalogue says, which many parts ask for. An empty answer is not kept."""
        if not self._remembered.get(name):
            self._remembered[name] = read()
        found: Shape = self._remembered[name]
        return found

    def memory(self, name: Hashable) -> dict[Any, Any]:
        """A place for more of that kind."""
        found: dict[Any, Any] = self._remembered.setdefault(name, {})
        return found

    def remember_as(self, earlier: "Transaction") -> None:
        self._remembered = earlier._remembered

    def forget(self) -> None:
        """Call it after taking a lock, where an ALTER TABLE just before must not be missed."""
        self._remembered.clear()

    def run(self, query: Query | str, /, **parameters: object) -> int:
        """Return the number of rows affected."""
        return self._execute(query, parameters).rowcount

    def fetch(self, shape: type[Shape], query: Query | str, /, **parameters: object) -> list[Shape]:
        """Each row as a `shape`, whose fields are the query's columns."""
        return self._execute(query, parameters, class_row(shape)).fetchall()

    def fetch_first(
        self, shape: type[Shape], query: Query | str, /, **parameters: object
    ) -> Shape | None:
        return next(iter(self.fetch(shape, query, **parameters)), None)

    def fetch_one(self, shape: type[Shape], query: Query | str, /, **parameters: object) -> Shape:
        """For a query that always has exactly one row."""
        [row] = self.fetch(shape, query, **parameters)
        return row

    def fetch_in_batches(
        self, shape: type[Shape], query: Query | str, size: int, /, **parameters: object
    ) -> Iterator[list[Shape]]:
        """For a result of any length."""
        return self._stream(query, size, parameters, class_row(shape))

    def tuples(self, query: Query | str, /, **parameters: object) -> list[tuple[Any, ...]]:
        """For columns whose names Upkeep does not choose."""
        return self._execute(query, parameters).fetchall()

    def column(self, query: Query | str, /, **parameters: object) -> list[Any]:
        return [row[0] for row in self.tuples(query, **parameters)]

    def value(self, query: Query | str, /, **parameters: object) -> Any:
        return next(iter(self.column(query, **parameters)), None)

    def tuples_in_batches(
        self, query: Query | str, size: int, /, **parameters: object
    ) -> Iterator[list[tuple[Any, ...]]]:
        return self._stream(query, size, parameters, tuple_row)

    def stream_column(
        self, query: Query | str, size: int, /, **parameters: object
    ) -> Iterator[list[Any]]:
        for rows in self.tuples_in_batches(query, size, **parameters):
            yield [row[0] for row in rows]

    def tuples_one_by_one(
        self, query: Query | str, /, **parameters: object
    ) -> Iterator[tuple[Any, ...]]:
        """For rows of any size. Unlike a cursor, this lets PostgreSQL scan in parallel.

        The transaction can run nothing else until the last row has been taken.
        """
        with self._locks.statement():
            adapted = self._adapted(query, parameters)
            yield from self.connection.cursor(row_factory=tuple_row).stream(query, adapted)

    def now(self) -> datetime:
        now: datetime = self.value("SELECT now()")
        return now

    def configure(self, **settings: str) -> None:
        """Set server settings until the transaction ends."""
        with self._locks.lasting():
            self.run(_CONFIGURE, settings=json.dumps(settings))

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Wait for an advisory lock, and keep it until the transaction ends."""
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        with self._locks.lasting():
            self.run(f"SELECT {function}(hashtextextended(%(name)s, 0))", name=f"upkeep:{name}")

    @contextmanager
    def savepoint(self, *, undo: bool = False) -> Iterator[None]:
        with self._locks.nested(), self.connection.transaction(force_rollback=undo):
            yield

    def _execute(
        self,
        query: Query | str,
        parameters: dict[str, object],
        shape: RowFactory[Any] = tuple_row,
    ) -> psycopg.Cursor[Any]:
        cursor = self.connection.cursor(row_factory=shape)
        return self._locks.run(lambda: cursor.execute(query, self._adapted(query, parameters)))

    def _adapted(self, query: Query | str, parameters: dict[str, object]) -> dict[str, object]:
        """Lists of text as array literals. psycopg is slow over a batch of keys."""
        return {
            name: _array(value)
            if isinstance(value, list) and value and isinstance(value[0], str)
            else value
            for name, value in self.encoding.fit_parameters(query, parameters).items()
        }

    def _stream(
        self, query: Query | str, size: int, parameters: dict[str, object], shape: RowFactory[Any]
    ) -> Iterator[list[Any]]:
        locks, name = self._locks, f"upkeep_{uuid4().hex}"
        with locks.nested(), self.connection.cursor(name, row_factory=shape) as cursor:
            locks.run(lambda: cursor.execute(query, self._adapted(query, parameters)))
            while rows := locks.run(lambda: cursor.fetchmany(size)):
                yield rows
                locks.require_no_waiter()


Opened = AbstractContextManager[Transaction]


class Database:
    """Connects when first used, and again after a lost connection. Threads may share it."""

    def __init__(self, url: str, settings: DatabaseSettings | None = None) -> None:
        self.url = url
        self.settings = settings or DatabaseSettings()
        self._options: dict[str, Any] = {**_CONNECTION_DEFAULTS, **conninfo_to_dict(url)}
        self._pool = ConnectionPool(
            kwargs={"autocommit": True, "prepare_threshold": None, **self._options},
            min_size=0,
            max_size=_MOST_CONNECTIONS,
            max_idle=60,
            timeout=_SECONDS_TO_WAIT_FOR_ONE,
            reconnect_timeout=_SECONDS_TO_WAIT_FOR_ONE,
            check=ConnectionPool.check_connection,
            open=False,
        )
        self._in_thread = threading.local()
        self._watch = LockWatch(self._connection)
        self._session = {
            # UTC makes every day 24 hours long, and gives zone-less times their meaning.
            "TimeZone": "UTC",
            "statement_timeout": milliseconds(self.settings.statement_timeout),
            "lock_timeout": "10s",
            # A frozen worker must not keep the application's rows locked.
            "idle_in_transaction_session_timeout": "2min",
            "jit": "off",
            **self.settings.settings,
            **({"role": self.settings.role} if self.settings.role else {}),
        }

    def transaction(self, *, read_only: bool = False, **settings: str) -> Opened:
        """Commit on success. Inside another transaction of this thread it is a savepoint.

        It gives way to a change of the schema: it may raise GaveWayError, with nothing changed.
        """
        if read_only:
            return self._transaction(ReadingLocks, settings | {"transaction_read_only": "on"})
        return self._transaction(YieldingLocks, settings)

    def transaction_that_keeps_locks(self, **settings: str) -> Opened:
        """For an erasure's own write, a restore and a migration."""
        return self._transaction(None, settings)

    @contextmanager
    def _transaction(
        self, yielding: type[YieldingLocks] | None, settings: dict[str, str]
    ) -> Iterator[Transaction]:
        begin = {"settings": json.dumps(self._session | settings)}
        outer: HeldLocks | None = getattr(self._in_thread, "locks", None)
        with self._connection() as connection, ExitStack() as stack:
            locks = outer or HeldLocks()
            stack.enter_context(locks.nested())
            stack.enter_context(connection.transaction())
            pid = int(Transaction(connection, locks).value(_BEGIN, **begin))
            if yielding and not outer:
                locks = yielding(connection, pid)
                stack.enter_context(self._watch.watching(locks))
            self._in_thread.locks = locks
            stack.callback(setattr, self._in_thread, "locks", outer)
            yield Transaction(connection, locks)

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Any]]:
        if lent := getattr(self._in_thread, "connection", None):
            yield lent
            return
        if not self._pool.get_stats()["pool_available"]:
            # The pool connects in the background, and would report a wrong password as a timeout.
            psycopg.connect(**self._options).close()
        self._pool.open()
        with self._pool.connection() as connection:
            # Row locks are judged on the newest version of a row, whatever the server's default.
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            self._in_thread.connection = connection
            try:
                yield connection
            finally:
                self._in_thread.connection = None

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
