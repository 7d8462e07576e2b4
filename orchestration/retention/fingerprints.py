"""An erasure request, in which keyed fingerprints stand in for the address."""

import hmac
import secrets
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID, uuid4

from pydantic import AwareDatetime, BaseModel

from orchestration.errors import UpkeepError
from orchestration.retention.pseudonyms import Pseudonyms, key_id
from orchestration.settings import Settings

LOCAL_KEY_FILE = "erasure.key"


class Erasure(BaseModel, frozen=True):
    id: UUID
    key_id: str
    fingerprints: tuple[str, ...]
    requested_by: str
    requested_at: AwareDatetime


def new_erasure(settings: Settings, address: str, by: str, now: datetime) -> Erasure:
    pseudonyms = Pseudonyms(settings)
    # A request must not wait for someone to configure a key.
    if not _keys(settings):
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (settings.home / LOCAL_KEY_FILE).touch(mode=0o600)
        (settings.home / LOCAL_KEY_FILE).write_text(secrets.token_hex(32))
    name, key = next(iter(_keys(settings).items()))
    fingerprints = sorted(_fingerprint(key, each) for each in pseudonyms.identities(address))
    return Erasure(
        id=uuid4(), key_id=name, fingerprints=tuple(fingerprints), requested_by=by, requested_at=now
    )


class Matcher:
    def __init__(self, settings: Settings, erasures: Sequence[Erasure]) -> None:
        keys, needed = _keys(settings), {erasure.key_id for erasure in erasures}
        if missing := ", ".join(sorted(needed - set(keys))):
            raise UpkeepError(
                f"erasures were recorded under the key {missing}; put it back into "
                f"UPKEEP_PSEUDONYM_KEYS, or restore {LOCAL_KEY_FILE} in UPKEEP_HOME"
            )
        self._keys = [keys[name] for name in needed]
        self._by_fingerprint: dict[str, list[Erasure]] = {}
        for erasure in erasures:
            for fingerprint in erasure.fingerprints:
                self._by_fingerprint.setdefault(fingerprint, []).append(erasure)

    def erasures_of(self, identity: str) -> list[Erasure]:
        fingerprints = (_fingerprint(key, identity) for key in self._keys)
        return [erasure for each in fingerprints for erasure in self._by_fingerprint.get(each, [])]

    def matches(self, identity: str) -> bool:
        return bool(self.erasures_of(identity))


def _keys(settings: Settings) -> dict[str, bytes]:
    file = settings.home / LOCAL_KEY_FILE
    local = file.read_bytes().strip() if file.exists() else b""
    return Pseudonyms(settings).keys | ({key_id(local): local} if local else {})


def _fingerprint(key: bytes, identity: str) -> str:
    return hmac.digest(key, f"erasure:{identity}".encode(), "sha256").hex()
