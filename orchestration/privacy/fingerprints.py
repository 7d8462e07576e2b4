"""An erasure request, in which keyed fingerprints stand in for the identifier."""

import hmac
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Self
from uuid import UUID, uuid4

from pydantic import AwareDatetime, BaseModel, FailFast, Field

from orchestration.audit.hashing_keys import LOCAL_KEY_FILE, current_key, key_id, known_keys
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.errors import UpkeepError
from orchestration.privacy.identifiers import Identifier
from orchestration.settings import Settings

_MOST_HINTS = 200  # more would make a slow pattern that narrows little
_WITHOUT_HINTS = {"email": "@|sha256:", "phone": "[0-9]{2}|sha256:"}


class Erasure(BaseModel, frozen=True):
    id: UUID
    key_id: str
    fingerprints: Annotated[tuple[str, ...], FailFast()]
    requested_by: str
    requested_at: AwareDatetime
    identifier_kind: str = "email"
    hints: Annotated[tuple[str, ...], FailFast()] = Field((), exclude=True)


def new_erasure(settings: Settings, identifier: Identifier, by: str, now: datetime) -> Erasure:
    return _under_key(current_key(settings), settings, identifier, by, now)


class Matcher:
    """Tells whose request an identity belongs to."""

    def __init__(
        self, settings: Settings, erasures: Sequence[Erasure], keys: dict[str, bytes] | None = None
    ) -> None:
        keys, needed = keys or known_keys(settings), {erasure.key_id for erasure in erasures}
        if missing := ", ".join(sorted(needed - set(keys))):
            raise UpkeepError(
                f"erasures were recorded under the key {missing}; put it back into "
                f"UPKEEP_PSEUDONYM_KEYS, or restore {LOCAL_KEY_FILE} in UPKEEP_HOME"
            )
        self.erasures = erasures
        self.kinds = {erasure.identifier_kind for erasure in erasures}
        self.region = settings.privacy.phone_region
        self._keys = {name: keys[name] for name in needed}
        self._by_fingerprint: dict[str, set[UUID]] = {}
        for erasure in erasures:
            self._note(erasure, erasure.fingerprints)

    @classmethod
    def for_looking_up(cls, settings: Settings, identifier: Identifier) -> Self:
        """For one person, of whom nothing is to be stored."""
        key = secrets.token_bytes(32)
        return cls(
            settings,
            [_under_key(key, settings, identifier, "", datetime.now(UTC))],
            {key_id(key): key},
        )

    def requests_of(self, identity: str) -> set[UUID]:
        fingerprints = (_fingerprint(key, identity) for key in self._keys.values())
        return {each for known in fingerprints for each in self._by_fingerprint.get(known, ())}

    def learn(self, erasure: Erasure, identities: Iterable[str]) -> list[str]:
        """Take these as the same person's from now on, and return their fingerprints."""
        fingerprints = [_fingerprint(self._keys[erasure.key_id], each) for each in identities]
        self._note(erasure, fingerprints)
        return fingerprints

    def patterns(self, kinds: set[str]) -> list[str]:
        """In lower case, each unencoded text with a wanted identifier matches one of these."""
        wanted = [erasure for erasure in self.erasures if erasure.identifier_kind in kinds]
        hints = {hint for erasure in wanted for hint in erasure.hints}
        if len(hints) > _MOST_HINTS or not all(erasure.hints for erasure in wanted):
            hints = {_WITHOUT_HINTS.get(erasure.identifier_kind, ".") for erasure in wanted}
        return sorted(hints)

    def _note(self, erasure: Erasure, fingerprints: Iterable[str]) -> None:
        for fingerprint in fingerprints:
            self._by_fingerprint.setdefault(fingerprint, set()).add(erasure.id)


def _under_key(
    key: bytes, settings: Settings, identifier: Identifier, by: str, now: datetime
) -> Erasure:
    pseudonyms = Pseudonyms(settings)
    fingerprints = sorted(_fingerprint(key, each) for each in identifier.identities(pseudonyms))
    return Erasure(
        id=uuid4(),
        key_id=key_id(key),
        fingerprints=tuple(fingerprints),
        requested_by=by,
        requested_at=now,
        identifier_kind=identifier.kind,
        hints=tuple(identifier.hints(pseudonyms)),
    )


def _fingerprint(key: bytes, identity: str) -> str:
    return hmac.digest(key, f"erasure:{identity}".encode(), "sha256").hex()
