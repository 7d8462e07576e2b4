"""What each operation needs: the settings, the database, and who is acting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from orchestration.audit import Actor, record
from orchestration.audit.chain import ChainLink, seal
from orchestration.common.errors import ForbiddenError
from orchestration.database import Database, Transaction
from orchestration.database.migrate import require_migrated
from orchestration.settings import Settings

if TYPE_CHECKING:
    from dagster import DagsterInstance

PYTHON = "python"  # the job that the audit trail names for a program's calls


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
    def changing(self, *, dry_run: bool = False) -> Iterator[Database]:
        """Whatever is put on record inside is sealed afterwards. A dry run has nothing to seal."""
        self.require_migrated()
        yield self.database
        if not dry_run:
            seal(self.database)

    @contextmanager
    def writing(self, **settings: Any) -> Iterator[Transaction]:
        """For a change that fits into one transaction."""
        with self.changing() as database, database.transaction(**settings) as tx:
            yield tx

    def refuse_login(self, operation: str) -> None:
        if self.actor.login:
            raise ForbiddenError(
                f"no role may use {operation}; it is for Upkeep's jobs and its command"
            )

    def require_erasing_alone(self) -> None:
        if self.actor.login and self.settings.console.erasure_needs_second_person:
            raise ForbiddenError("an erasure needs a second person; propose it in the console")

    def record_view(self, what: str, table: str | None = None, keys: Sequence[str] = ()) -> None:
        """Call it before reading personal data, so that no view goes unrecorded."""
        with self.writing() as tx:
            details = {"what": what}
            record(tx, self.actor, "personal_data_viewed", table=table, keys=keys, details=details)

    def require_migrated(self) -> None:
        with self.reading():
            pass

    def sealed_head(self) -> ChainLink:
        """The newest link of the audit chain, once all that has committed is part of it."""
        self.require_migrated()
        return seal(self.database)

    def noted_heads(self, everything: bool = True) -> list[ChainLink]:
        # Importing Dagster takes a second, which most operations need not pay.
        from orchestration.local.storage import dagster_instance, noted_heads

        if self.dagster:
            return noted_heads(self.dagster, everything)
        with dagster_instance(self.settings) as instance:
            return noted_heads(instance, everything)
