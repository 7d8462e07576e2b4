"""An erasure request, in which keyed fingerprints stand in for the identifier."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Self
from uuid import UUID, uuid4

from pydantic import AwareDatetime, BaseModel, FailFast, Field, field_validator

from orchestration.audit.hashing_keys import LOCAL_KEY_FILE, current_key, key_id, known_keys
from orchestration.common.errors import UpkeepError
from orchestration.data_map.archives.owners import SHORT
from orchestration.data_map.archives.traits import Traits
from orchestration.data_map.identities import fingerprint
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.privacy.identifiers import Identifier
from orchestration.settings import Settings

_ALWAYS = datetime.min.replace(tzinfo=UTC)
_MOST_HINTS = 200  # more would make a slow pattern that narrows little
_WITHOUT_HINTS = {"email": "@|sha256:", "phone": "[0-9]{2}|sha256:"}


class Erasure(BaseModel, frozen=True):
    id: UUID
    key_id: str
    # A fingerprint for archives alone is short, and may be followed by a slash and a `Validity`.
    fingerprints: Annotated[tuple[str, ...], FailFast()]
    requested_by: str
    requested_at: AwareDatetime
    identifier_kind: str = "email"
    hints: Annotated[tuple[str, ...], FailFast()] = Field((), exclude=True)

    @field_validator("fingerprints")
    @classmethod
    def _have_sound_periods(cls, fingerprints: tuple[str, ...]) -> tuple[str, ...]:
        """Fingerprints may come from a file, and a malformed one would stop every erasure."""
        for _, _, text in (each.partition("/") for each in fingerprints):
            period = Validity.parse(text) if text else Validity(_ALWAYS)
            if not all(time.tzinfo for time in (period.until, period.since or _ALWAYS)):
                raise ValueError("a time has no zone")
        return fingerprints


@dataclass(frozen=True)
class Validity:
    """The times of archiving in which a fingerprint stands for the person."""

    until: datetime
    since: datetime | None = None  # None: nobody knows
    since_is_stated: bool = False

    @classmethod
    def of_row(cls, traits: Traits, until: datetime) -> Self:
        return cls(until, traits.since, traits.since_is_stated)

    @classmethod
    def parse(cls, text: str) -> Self:
        until, since, how = text.split("/")
        start = datetime.fromisoformat(since) if since else None
        return cls(datetime.fromisoformat(until), start, how == "stated")

    def __str__(self) -> str:
        since = self.since.isoformat() if self.since else ""
        return f"{self.until.isoformat()}/{since}/{'stated' * self.since_is_stated}"


def new_erasure(settings: Settings, identifier: Identifier, by: str, now: datetime) -> Erasure:
    return _under_key(current_key(settings), settings, identifier, by, now)


def fingerprints_of(settings: Settings, identifier: Identifier) -> list[str]:
    """Under each key that a stored request may have used."""
    identities = identifier.identities(Pseudonyms(settings))
    return [fingerprint(key, each) for key in known_keys(settings).values() for each in identities]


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
        self.erasures, self._settings = erasures, settings
        self.kinds = {erasure.identifier_kind for erasure in erasures}
        self.region = settings.privacy.phone_region
        self._keys = {name: keys[name] for name in needed}
        self._by_fingerprint: dict[str, set[UUID]] = {}
        self._periods: dict[str, set[tuple[UUID, Validity]]] = {}
        self._up_to_request = {each.id: Validity(each.requested_at, _ALWAYS) for each in erasures}
        self.size = 0  # it grows with all that is learnt
        for erasure in erasures:
            self._note(erasure.id, erasure.fingerprints)

    @classmethod
    def for_looking_up(cls, settings: Settings, identifier: Identifier) -> Self:
        """For one person, of whom nothing is to be stored."""
        key = secrets.token_bytes(32)
        return cls(
            settings,
            [_under_key(key, settings, identifier, "", datetime.now(UTC))],
            {key_id(key): key},
        )

    def requests_of(self, *identities: str) -> set[UUID]:
        fingerprints = (
            fingerprint(key, each) for key in self._keys.values() for each in identities
        )
        return {each for known in fingerprints for each in self._by_fingerprint.get(known, ())}

    def for_others(self, erasures: Sequence[Erasure]) -> "Matcher":
        """With the same keys."""
        return Matcher(self._settings, erasures, self._keys)

    def about(self, request: UUID, identifier: Identifier) -> Erasure:
        """As if the request had named this identifier."""
        return _under_key(self._key_of(request), self._settings, identifier, "", _ALWAYS)

    def is_about(self, request: UUID, other: Erasure) -> bool:
        return any(request in self._by_fingerprint.get(each, ()) for each in other.fingerprints)

    def fingerprint(self, request: UUID, identity: str) -> str:
        return fingerprint(self._key_of(request), identity)

    def learn(self, erasure: Erasure, identities: Iterable[str]) -> list[str]:
        """Take these as the same person's from now on, and return their fingerprints."""
        fingerprints = [fingerprint(self._keys[erasure.key_id], each) for each in identities]
        self._note(erasure.id, fingerprints)
        return fingerprints

    def learn_short(
        self, request: UUID, fingerprints: Iterable[str], period: Validity | None
    ) -> list[str]:
        """Take an archive's fingerprints as the person's. Return those that are new, to store."""
        return self._note(request, [f"{f}/{period}" if period else f for f in sorted(fingerprints)])

    def periods_of(self, fingerprints: Iterable[str]) -> dict[UUID, list[Validity]]:
        """For the short fingerprints that an archive has."""
        found = defaultdict(list)
        for each in fingerprints:
            for request, period in self._periods.get(each, ()):
                found[request].append(period)
        return found

    def patterns(self, kinds: set[str]) -> list[str]:
        """In lower case, each unencoded text with a wanted identifier matches one of these."""
        wanted = [erasure for erasure in self.erasures if erasure.identifier_kind in kinds]
        hints = {hint for erasure in wanted for hint in erasure.hints}
        if len(hints) > _MOST_HINTS or not all(erasure.hints for erasure in wanted):
            hints = {_WITHOUT_HINTS.get(erasure.identifier_kind, ".") for erasure in wanted}
        return sorted(hints)

    def _key_of(self, request: UUID) -> bytes:
        return self._keys[next(each.key_id for each in self.erasures if each.id == request)]

    def _note(self, request: UUID, stored: Iterable[str]) -> list[str]:
        new = []
        for text in stored:
            digest, _, period = text.partition("/")
            self._by_fingerprint.setdefault(digest, set()).add(request)
            claim = request, Validity.parse(period) if period else self._up_to_request[request]
            if claim not in (known := self._periods.setdefault(digest[:SHORT], set())):
                known.add(claim)
                new.append(text)
        self.size += len(new)
        return new


def _under_key(
    key: bytes, settings: Settings, identifier: Identifier, by: str, now: datetime
) -> Erasure:
    pseudonyms = Pseudonyms(settings)
    fingerprints = sorted(fingerprint(key, each) for each in identifier.identities(pseudonyms))
    return Erasure(
        id=uuid4(),
        key_id=key_id(key),
        fingerprints=tuple(fingerprints),
        requested_by=by,
        requested_at=now,
        identifier_kind=identifier.kind,
        hints=tuple(identifier.hints(pseudonyms)),
    )
