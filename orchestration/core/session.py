"""What each operation needs: the settings, the database, and who is acting."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestration.audit import Actor
from orchestration.audit.chain import Link, seal
from orchestration.database import Database, Transaction
from orchestration.database.migrate import require_migrated
from orchestration.settings import Settings

if TYPE_CHECKING:
    from dagster import DagsterInstance


@dataclass(frozen=True)
class Session:
    settings: Settings
    database: Database
    actor: Actor
    dagster: "DagsterInstance | None" = None  # None: the instance that the settings name

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self.database.transaction(read_only=True) as tx:
            require_migrated(tx)
            yield tx

    @contextmanager
    def changing(self) -> Iterator[Database]:
        """Whatever is put on record inside is sealed afterwards."""
        self.require_migrated()
        yield self.database
        seal(self.database)

    def require_migrated(self) -> None:
        with self.reading():
            pass

    def sealed_head(self) -> Link:
        """The newest link of the audit chain, once all that has committed is part of it."""
        self.require_migrated()
        return seal(self.database)

    def noted_heads(self) -> list[Link]:
        # Importing Dagster takes a second, which most operations need not pay.
        from orchestration.local.storage import dagster_instance, noted_heads

        if self.dagster:
            return noted_heads(self.dagster)
        with dagster_instance(self.settings) as instance:
            return noted_heads(instance)


@dataclass(frozen=True)
class Operations:
    """The base of each group of operations, such as `upkeep.holds`."""

    _session: Session
