"""What each operation needs: the settings, the database, and who is acting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_snake

from orchestration.audit import Actor, record
from orchestration.audit.chain import Link, seal
from orchestration.common.errors import ForbiddenError
from orchestration.core.permissions import SHOW_PERSONAL_DATA, refusal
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
    def changing(self, *, unless: bool = False) -> Iterator[Database]:
        """Whatever is put on record inside is sealed afterwards. `unless` is for a dry run."""
        self.require_migrated()
        yield self.database
        if not unless:
            seal(self.database)

    def require_permission(self, operation: str) -> None:
        if self.actor.login and (reason := refusal(self.actor.login, operation)):
            raise ForbiddenError(reason)

    def require_erasing_alone(self) -> None:
        if self.actor.login and self.settings.console.erasure_needs_second_person:
            raise ForbiddenError("an erasure needs a second person; propose it in the console")

    def record_view(self, what: str, table: str | None = None, keys: Sequence[str] = ()) -> None:
        """Call it before reading personal data, so that no view goes unrecorded."""
        with self.changing() as database, database.transaction() as tx:
            details = {"what": what}
            record(tx, self.actor, "personal_data_viewed", table=table, keys=keys, details=details)

    def require_migrated(self) -> None:
        with self.reading():
            pass

    def sealed_head(self) -> Link:
        """The newest link of the audit chain, once all that has committed is part of it."""
        self.require_migrated()
        return seal(self.database)

    def noted_heads(self, everything: bool = True) -> list[Link]:
        # Importing Dagster takes a second, which most operations need not pay.
        from orchestration.local.storage import dagster_instance, noted_heads

        if self.dagster:
            return noted_heads(self.dagster, everything)
        with dagster_instance(self.settings) as instance:
            return noted_heads(instance, everything)


@dataclass(frozen=True)
class Operations:
    """The base of each group of operations, such as `upkeep.holds`.

    Each public method and property first asks `permissions.py` whether the actor may use it.
    """

    _session: Session

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if not name.startswith("_"):
                setattr(cls, name, _guarded(f"{to_snake(cls.__name__)}.{name}", member))


def _guarded(operation: str, member: Any) -> Any:
    if isinstance(member, property):
        return property(_guarded(operation, member.fget))

    @wraps(member)
    def guarded(self: Operations, /, *arguments: object, **named: object) -> object:
        self._session.require_permission(operation)
        if operation in SHOW_PERSONAL_DATA and self._session.actor.login:
            self._session.record_view(operation)
        return member(self, *arguments, **named)

    return guarded
