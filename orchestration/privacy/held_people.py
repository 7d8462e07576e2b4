"""A hold on a person, which takes in each row that has their identifier, now or later."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from uuid import UUID

from orchestration.audit.actions import Action
from orchestration.common.errors import NotFoundError
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.holds import register
from orchestration.data_map.holds.register import Hold
from orchestration.database import Queries, Transaction
from orchestration.database.giving_way import patiently
from orchestration.privacy.fingerprints import Erasure, Matcher, new_erasure
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.people import Match, as_rows, find_matches, look_up
from orchestration.privacy.scope import Scope

SQL = Queries(__file__)


def hold_person(
    tx: Transaction, scope: Scope, wanted: Identifier, reason: str, ends_at: datetime | None
) -> Hold:
    data_map = DataMap.load(tx, scope.entries)
    if not (matches := look_up(tx, scope.settings, data_map, wanted)):
        raise NotFoundError("nobody found, so there is nothing to hold")
    known = new_erasure(scope.settings, wanted, "", tx.now())
    person = known.model_dump(mode="json", include={"key_id", "fingerprints"})
    person |= {"kind": wanted.kind, "hints": list(known.hints)}
    hold = register.place_on_person(tx, scope.actor, person, reason, ends_at)
    _add(tx, scope, data_map, hold.id, matches, "hold_placed")
    return hold


def extend_holds(scope: Scope) -> None:
    """Call it before destroying data. It adds the rows that held people have got since."""
    patiently(partial(_extend_holds, scope))


def _extend_holds(scope: Scope) -> None:
    with scope.database.transaction(lock_timeout="0") as tx:
        if people := tx.fetch(Erasure, SQL.held_people):
            data_map = DataMap.load(tx, scope.entries)
            for hold, matches in find_matches(
                tx, data_map, Matcher(scope.settings, people)
            ).items():
                _add(tx, scope, data_map, hold, matches, "hold_extended")


def _add(
    tx: Transaction,
    scope: Scope,
    data_map: DataMap,
    hold: UUID,
    matches: Sequence[Match],
    action: Action,
) -> None:
    for label, keys in as_rows(matches).items():
        register.add_rows(
            tx, scope.settings, scope.actor, hold, data_map.table(label), keys, action
        )
