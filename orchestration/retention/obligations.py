"""Holds and erasures as a file, so that they outlive a restored backup."""

from typing import Literal
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from orchestration.audit import Actor, record
from orchestration.database import Database, Queries, Transaction
from orchestration.errors import UsageError
from orchestration.retention import holds
from orchestration.retention.erasure import ErasureReport, complete_waiting, list_erasures, register
from orchestration.retention.fingerprints import Erasure, Matcher
from orchestration.settings import Settings

SQL = Queries(__file__)


class Hold(BaseModel):
    id: UUID
    table_name: str
    row_key: str
    reason: str
    placed_by: str
    placed_at: AwareDatetime
    ends_at: AwareDatetime | None
    released_at: AwareDatetime | None
    released_by: str | None


class Obligations(BaseModel):
    format: Literal[1]
    holds: list[Hold]
    erasures: list[Erasure]

    @property
    def ids(self) -> set[UUID]:
        return {hold.id for hold in self.holds} | {erasure.id for erasure in self.erasures}


def export_obligations(tx: Transaction) -> Obligations:
    return Obligations(
        format=1,
        holds=[Hold(**row._asdict()) for row in holds.list_holds(tx, ended_too=True)],
        erasures=list_erasures(tx, completed_too=True),
    )


def parse_obligations(content: bytes) -> Obligations:
    try:
        return Obligations.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise UsageError(
            f"not a file from `upkeep obligations export`: {place}: {first['msg']}"
        ) from None


def apply_obligations(
    database: Database, settings: Settings, actor: Actor, given: Obligations
) -> tuple[int, ErasureReport]:
    """Restore the holds, then erase again. Return the number of holds changed, and the report."""
    Matcher(settings, given.erasures)  # a missing key must stop it before anything is written
    with database.transaction(lock_timeout="0") as tx:
        tx.lock(holds.LOCK)
        as_json = TypeAdapter(list[Hold]).dump_json(given.holds).decode()
        restored = tx.column(SQL.restore_holds, holds=as_json)
        register(tx, given.erasures)
        details = {"holds": restored, "erasures": [erasure.id for erasure in given.erasures]}
        record(tx, actor, "obligations_applied", details=details)
    return len(restored), complete_waiting(database, settings, actor)
