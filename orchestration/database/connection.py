"""One connection, used a transaction at a time. It keeps no state, so poolers work."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Self
from uuid import uuid4

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import RowFactory, namedtuple_row, tuple_row

from orchestration.database.queries import Query
from orchestration.settings.sections import DatabaseSettings

Row = Any  # a named tuple whose fields are the query's columns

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
_BEGIN = f"""{_CONFIGURE} UNION ALL
SELECT set_config('search_path', coalesce(string_agg(quote_ident(name), ','), ''), true)
FROM unnest(current_schemas(false)) AS name WHERE name <> 'upkeep'"""


def milliseconds(duration: timedelta) -> str:
    return str(min(max(1, duration // timedelta(milliseconds=1)), 2**31 - 1))


def _adapted(parameters: dict[str, object]) -> dict[str, object]:
    """Lists of text as array literals. psycopg is slow over a batch of keys."""
    return {
        name: _array(value)
        if isinstance(value, list) and value and isinstance(value[0], str)
        else value
        for name, value in parameters.items()
    }


def _array(texts: list[str]) -> str:
    escaped = "\0".join(texts).replace("\\", "\\\\").replace('"', '\\"')
    if escaped.count("\0") != len(texts) - 1:
        raise psycopg.DataError("text cannot hold NUL")
    return '{"' + escaped.replace("\0", '","') + '"}'


class Transaction:
    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self.connection = connection

    def run(self, query: Query | str, /, **parameters: object) -> int:
        """Return the number of rows affected."""
        return self._execute(query, parameters).rowcount

    def rows(self, query: Query | str, /, **parameters: object) -> list[Row]:
        return self._execute(query, parameters).fetchall()

    def tuples(self, query: Query | str, /, **parameters: object) -> list[tuple[Any, ...]]:
        """For columns whose names Upkeep does not choose."""
        return self._execute(query, parameters, tuple_row).fetchall()

    def row(self, query: Query | str, /, **parameters: object) -> Row:
        """Return the first row, or None."""
        return self._execute(query, parameters).fetchone()

    def column(self, query: Query | str, /, **parameters: object) -> list[Any]:
        return [row[0] for row in self.tuples(query, **parameters)]

    def value(self, query: Query | str, /, **parameters: object) -> Any:
        return next(iter(self.column(query, **parameters)), None)

    def stream(self, query: Query | str, size: int, /, **parameters: object) -> Iterator[list[Row]]:
        """Yield a result of any length in pieces of `size` rows."""
        return self._stream(query, size, parameters, namedtuple_row)

    def stream_column(
        self, query: Query | str, size: int, /, **parameters: object
    ) -> Iterator[list[Any]]:
        for rows in self._stream(query, size, parameters, tuple_row):
            yield [row[0] for row in rows]

    def now(self) -> datetime:
        now: datetime = self.value("SELECT now()")
        return now

    def configure(self, **settings: str) -> None:
        """Set server settings until the transaction ends."""
        self.run(_CONFIGURE, settings=json.dumps(settings))

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Wait for an advisory lock, and keep it until the transaction ends."""
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        self.run(f"SELECT {function}(hashtextextended(%(name)s, 0))", name=f"upkeep:{name}")

    @contextmanager
    def savepoint(self, *, undo: bool = False) -> Iterator[None]:
        with self.connection.transaction(force_rollback=undo):
            yield

    def _execute(
        self,
        query: Query | str,
        parameters: dict[str, object],
        shape: RowFactory[Row] = namedtuple_row,
    ) -> psycopg.Cursor[Row]:
        return self.connection.cursor(row_factory=shape).execute(query, _adapted(parameters))

    def _stream(
        self, query: Query | str, size: int, parameters: dict[str, object], shape: RowFactory[Row]
    ) -> Iterator[list[Row]]:
        with self.connection.cursor(f"upkeep_{uuid4().hex}", row_factory=shape) as cursor:
            cursor.execute(query, _adapted(parameters))
            while rows := cursor.fetchmany(size):
                yield rows


class Database:
    """Connects when first used, and again after a lost connection. Not for two threads at once."""

    def __init__(self, url: str, settings: DatabaseSettings | None = None) -> None:
        self.url = url
        self.settings = settings or DatabaseSettings()
        self._connection: psycopg.Connection[Row] | None = None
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

    def another(self) -> "Database":
        """A second connection to the same database, for another thread."""
        return Database(self.url, self.settings)

    @contextmanager
    def transaction(self, *, read_only: bool = False, **settings: str) -> Iterator[Transaction]:
        """Commit on success. Inside another transaction this is a savepoint."""
        if read_only:
            settings["transaction_read_only"] = "on"
        connection = self._connect()
        with connection.transaction():
            transaction = Transaction(connection)
            transaction.run(_BEGIN, settings=json.dumps(self._session | settings))
            yield transaction

    def _connect(self) -> psycopg.Connection[Row]:
        if self._connection is None or self._connection.closed:
            options: dict[str, Any] = {**_CONNECTION_DEFAULTS, **conninfo_to_dict(self.url)}
            self._connection = psycopg.connect(
                autocommit=True, prepare_threshold=None, row_factory=namedtuple_row, **options
            )
            # Row locks are judged on the newest version of a row, whatever the server's default.
            self._connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
