"""Keeps `obligations.json` at UPKEEP_FILES_URL up to date."""

from orchestration.database import Transaction
from orchestration.errors import ConflictError, NotApplicableError
from orchestration.file_store import FileStore
from orchestration.privacy.obligations import Obligations, export_obligations, parse_obligations
from orchestration.settings import Settings

NAME = "obligations.json"


def stored_obligations(settings: Settings) -> Obligations:
    store = _store(settings)
    if not store.exists(NAME):
        return Obligations(format=2, holds=[], erasures=[])
    return parse_obligations(store.read(NAME))


def store_obligations(tx: Transaction, settings: Settings) -> Obligations:
    tx.lock(NAME)
    current = export_obligations(tx)
    require_nothing_lost(stored_obligations(settings), current, NAME)
    _store(settings).write(NAME, current.model_dump_json(indent=2).encode())
    return current


def require_nothing_lost(stored: Obligations, current: Obligations, name: str) -> None:
    """An export from a freshly restored database must not wipe out the only newer copy."""
    if stored.ids - current.ids:
        raise ConflictError(
            f"{name} has entries that the database lacks; `obligations apply` it first"
        )


def differences(tx: Transaction, settings: Settings) -> list[str]:
    """The ids of the holds and erasures that the file and the database do not agree on."""

    def facts(obligations: Obligations) -> set[tuple[object, ...]]:
        holds = {(h.id, h.table_name, h.row_key, h.released_at) for h in obligations.holds}
        return holds | {(erasure.id,) for erasure in obligations.erasures}

    differing = facts(stored_obligations(settings)) ^ facts(export_obligations(tx))
    return sorted({str(fact[0]) for fact in differing})


def _store(settings: Settings) -> FileStore:
    if not settings.files_url:
        raise NotApplicableError("UPKEEP_FILES_URL is not set")
    return FileStore(settings.files_url.get_secret_value(), "UPKEEP_FILES_URL")
