"""Makes Upkeep's transactions give way to a change of the schema that waits for their locks.

An ALTER TABLE that waits makes every later query on its table wait too. PostgreSQL also looks for
a deadlock after a second, and may then end the application's side. So Upkeep has to yield sooner.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeVar

import psycopg

from orchestration.common.errors import UpkeepError
from orchestration.database.queries import Queries

SQL = Queries(__file__)
_SECONDS_BETWEEN_LOOKS = 0.15
_SECONDS_OF_A_SHORT_HOLD = 0.4  # which is over before it could be interrupted
_STATEMENTS_BETWEEN_RELEASES = 50  # the server has room for a few thousand locks in all
_SECONDS_TO_KEEP_TRYING = 1800
_SAVEPOINT = "upkeep_without_locks"

Result = TypeVar("Result")
Connection = psycopg.Connection[Any]


class GaveWayError(UpkeepError, psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("Upkeep gave way to a change of the database's schema; try again")


def patiently(work: Callable[[], Result]) -> Result:
    """Repeat work that had to give way."""
    deadline, pause = time.monotonic() + _SECONDS_TO_KEEP_TRYING, 0.1
    while time.monotonic() < deadline:
        with suppress(GaveWayError):
            return work()
        time.sleep(pause := min(pause * 2, 5))
    return work()


class HeldLocks:
    """The table locks of a transaction that keeps them to its end."""

    def statement(self) -> AbstractContextManager[None]:
        return nullcontext()

    def nested(self) -> AbstractContextManager[None]:
        """Around a savepoint or a cursor, which must not be rolled back from outside."""
        return nullcontext()

    def lasting(self) -> AbstractContextManager[None]:
        """Around a setting or an advisory lock, which must last until the transaction ends."""
        return nullcontext()

    def run(self, statement: Callable[[], Result]) -> Result:
        with self.statement():
            return statement()

    def require_no_waiter(self) -> None:
        """Between the fetches from a cursor, which no cancellation reaches."""


class YieldingLocks(HeldLocks):
    """The locks of a transaction that writes. To give way, the whole transaction is rolled back."""

    def __init__(self, connection: Connection, pid: int) -> None:
        self.pid = pid
        self.held_since = time.monotonic()
        self._connection = connection
        self._mutex = threading.RLock()
        self._has_ended = self._is_interrupted = False

    def give_way(self) -> None:
        """Another thread calls this, so it has to work whether or not a statement is running."""
        with self._mutex:
            if not (self._has_ended or self._is_interrupted):
                self._is_interrupted = True
                self._connection.cancel_safe()
                with socket.socket(fileno=os.dup(self._connection.fileno())) as line:
                    line.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def statement(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error:
            self._raise_if_interrupted()
            raise

    @contextmanager
    def until_commit(self) -> Iterator[None]:
        """Nothing interrupts the commit itself, so its outcome is never in doubt."""
        try:
            yield
        except psycopg.Error:
            self._raise_if_interrupted()
            raise
        finally:
            with self._mutex:
                self._has_ended = True
        self._raise_if_interrupted()

    def _raise_if_interrupted(self) -> None:
        with self._mutex:
            if self._is_interrupted:
                self._connection.close()
                raise GaveWayError from None


class ReadingLocks(YieldingLocks):
    """The locks of a transaction that only reads.

    Rolling back to a savepoint releases them and loses nothing, so the transaction goes on.
    """

    def __init__(self, connection: Connection, pid: int) -> None:
        super().__init__(connection, pid)
        self._depth = self._statements = 0
        self._running_since: float | None = None
        self._has_waiter = self._was_cancelled = False
        connection.execute(f"SAVEPOINT {_SAVEPOINT}")

    def give_way(self) -> None:
        with self._mutex:
            if self._has_ended:
                return
            self._has_waiter = True
            if self._running_since is None:
                self._release()
            elif time.monotonic() - self._running_since > _SECONDS_OF_A_SHORT_HOLD:
                self._was_cancelled = True
                self._connection.cancel_safe()

    def run(self, statement: Callable[[], Result]) -> Result:
        once = super().run
        return once(statement) if self._depth else patiently(lambda: once(statement))

    @contextmanager
    def statement(self) -> Iterator[None]:
        with self._mutex:
            if self._has_waiter or self._statements >= _STATEMENTS_BETWEEN_RELEASES:
                self._release()
            self._statements += 1
            self._running_since = time.monotonic()
        try:
            yield
        except psycopg.errors.QueryCanceled:
            with self._mutex:
                if not self._was_cancelled:
                    raise
                self._was_cancelled = False
                self._release()
            raise GaveWayError from None
        finally:
            with self._mutex:
                self._running_since = None

    @contextmanager
    def nested(self) -> Iterator[None]:
        with self._mutex:
            self._release()
            self._depth += 1
        try:
            yield
        finally:
            with self._mutex:
                self._depth -= 1

    @contextmanager
    def lasting(self) -> Iterator[None]:
        with self.nested():
            yield
            if self._depth == 1:
                self._connection.execute(f"RELEASE {_SAVEPOINT}; SAVEPOINT {_SAVEPOINT}")

    def require_no_waiter(self) -> None:
        if self._has_waiter:
            raise GaveWayError

    def _release(self) -> None:
        if not self._depth:
            if self._statements:
                self._connection.execute(f"ROLLBACK TO {_SAVEPOINT}")
            self._statements, self._has_waiter, self.held_since = 0, False, time.monotonic()


class LockWatch:
    """Looks for waiters while some transaction has had its locks for longer than a moment."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._connect = connect
        self._watched: set[YieldingLocks] = set()
        self._mutex = threading.Lock()
        self._is_running = False

    @contextmanager
    def watching(self, locks: YieldingLocks) -> Iterator[None]:
        with self._mutex:
            self._watched.add(locks)
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._keep_looking, daemon=True).start()
        try:
            with locks.until_commit():
                yield
        finally:
            with self._mutex:
                self._watched.remove(locks)

    def _keep_looking(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            with self._mutex:
                if not self._watched:
                    self._is_running = False
                    return
                long_ago = time.monotonic() - _SECONDS_OF_A_SHORT_HOLD
                by_pid = {each.pid: each for each in self._watched if each.held_since < long_ago}
            if by_pid:
                with suppress(psycopg.Error, OSError):  # the next look tries again
                    self._interrupt_blockers(by_pid)

    def _interrupt_blockers(self, by_pid: dict[int, YieldingLocks]) -> None:
        with self._connect() as connection:
            blockers = connection.execute(SQL.blockers, {"pids": list(by_pid)}).fetchall()
        for (pid,) in blockers:
            by_pid[pid].give_way()
