"""Holds and erasures as a file, so that they outlive a restored backup."""

from typing import Literal
from uuid import UUID

from pydantic import BaseModel, ValidationError

from orchestration.audit import record
from orchestration.database import Transaction
from orchestration.errors import UsageError
from orchestration.holds.locating import renew_numbers
from orchestration.holds.register import Hold, list_holds, restore_holds
from orchestration.privacy.fingerprints import Erasure, Matcher
from orchestration.privacy.receipts import list_erasures, register_erasures
from orchestration.privacy.scope import Scope
from orchestration.settings.files import text_of


class Obligations(BaseModel):
    # Format 2 adds each hold's key columns, and each erasure's kind of identifier.
    format: Literal[1, 2]
    holds: list[Hold]
    erasures: list[Erasure]

    @property
    def ids(self) -> set[UUID]:
        return {hold.id for hold in self.holds} | {erasure.id for erasure in self.erasures}


def export_obligations(tx: Transaction) -> Obligations:
    holds, erasures = list_holds(tx, ended_too=True), list_erasures(tx, completed_too=True)
    return Obligations(format=2, holds=holds, erasures=erasures)


def parse_obligations(content: bytes) -> Obligations:
    not_ours = "not a file from `upkeep obligations export`"
    try:
        return Obligations.model_validate_json(text_of(content))
    except UnicodeError:
        raise UsageError(f"{not_ours}: it is not text") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise UsageError(f"{not_ours}: {place}: {first['msg']}") from None


def register_obligations(tx: Transaction, scope: Scope, given: Obligations) -> int:
    """Restore the holds, and open the erasures again. Return the number of holds changed."""
    Matcher(scope.settings, given.erasures)  # a missing key must stop it before anything is written
    restored = restore_holds(tx, given.holds)
    renew_numbers(tx, scope.entries)
    register_erasures(tx, given.erasures)
    details = {"holds": restored, "erasures": [erasure.id for erasure in given.erasures]}
    record(tx, scope.actor, "obligations_applied", details=details)
    return len(restored)
