"""Named leases, for work that calls other systems and so cannot sit inside a transaction."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID, uuid4

import psycopg

from orchestration.common.errors import ConflictError
from orchestration.database.connection import Database, Transaction
from orchestration.database.queries import Queries

SQL = Queries(__file__)


class BusyError(ConflictError):
    """Someone else holds the lease."""


@dataclass(frozen=True)
class Lease:
    database: Database
    name: str
    duration: timedelta
    holder: UUID = field(default_factory=uuid4)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """A transaction that renews the lease, and does not begin if the lease was taken over."""
        with self.database.transaction() as tx:
            if not tx.run(SQL.renew, name=self.name, holder=self.holder, duration=self.duration):
                raise BusyError(f"someone else has taken over {self.name}")
            yield tx


@contextmanager
def leased(database: Database, name: str, duration: timedelta) -> Iterator[Lease]:
    lease = Lease(database, name, duration)
    with database.transaction() as tx:
        if not tx.run(SQL.acquire, name=name, holder=lease.holder, duration=duration):
            raise BusyError(f"someone else is working on {name}")
    try:
        yield lease
    finally:
        # If the database is gone, the lease runs out by itself.
        with suppress(psycopg.OperationalError), database.transaction() as tx:
            tx.run(SQL.release, name=name, holder=lease.holder)
