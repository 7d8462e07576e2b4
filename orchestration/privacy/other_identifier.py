"""Guards a request that is carried out under another identifier than it was entered with."""

from orchestration.audit.hashing_keys import known_keys
from orchestration.common.errors import UsageError
from orchestration.data_map.data_map import DataMap
from orchestration.database import Transaction
from orchestration.privacy import register
from orchestration.privacy.fingerprints import Erasure, Matcher, fingerprints_of
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.people import find_matches, look_up
from orchestration.privacy.register import Origin
from orchestration.privacy.scope import Scope


def require_same_person(tx: Transaction, scope: Scope, wanted: Identifier, origin: Origin) -> None:
    """Requests show no names, so it is easy to open the wrong one, or to mistype."""
    if not origin.reference:
        return
    settings, request = scope.settings, register.find_request(tx, origin.reference)
    entered = register.fingerprints_in(tx, request.id)
    if not entered or not {*entered}.isdisjoint(fingerprints_of(settings, wanted)):
        return
    data_map = DataMap.load(tx, scope.entries)
    found = {(each.table, each.key) for each in look_up(tx, settings, data_map, wanted)}
    facts = request.model_dump(
        include={"id", "identifier_kind", "requested_by", "requested_at"}, by_alias=False
    )
    under_each_key = [
        Erasure(**facts, key_id=k, fingerprints=tuple(entered)) for k in known_keys(settings)
    ]
    own = find_matches(tx, data_map, Matcher(settings, under_each_key))[request.id]
    if not found >= {(each.table, each.key) for each in own}:
        raise UsageError(
            f"{request.reference} was entered under another identifier, which has rows that this "
            "one has not. Check that this is the right request, and give that identifier"
        )
    if not found:
        raise UsageError(
            f"{request.reference} was entered under another identifier, and no live row has this "
            "one. Check its spelling, or enter a request of its own for it"
        )
