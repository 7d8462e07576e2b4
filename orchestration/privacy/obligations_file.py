"""Keeps `obligations.json` up to date, and holds the database against it."""

from orchestration.common.errors import ConflictError, NotFoundError
from orchestration.data_map.file_store import own_files
from orchestration.database import Queries, Transaction
from orchestration.privacy.obligations import Obligations, export_obligations, parse_obligations
from orchestration.settings import Settings

SQL = Queries(__file__)
NAME = "obligations.json"
_NONE = Obligations(format=3, holds=[], erasures=[])


def where(settings: Settings) -> str:
    """How messages speak of the file."""
    return f"{NAME} at UPKEEP_FILES_URL" if settings.files_url else str(settings.home / NAME)


def stored_obligations(settings: Settings) -> Obligations:
    if (stored := _read(settings)) is None:
        raise NotFoundError(f"{where(settings)} does not exist; name the file that you have kept")
    return stored


def store_obligations(tx: Transaction, settings: Settings) -> Obligations:
    """On a person's order, so a file that has gone missing is made anew."""
    tx.lock(NAME)
    current = export_obligations(tx)
    require_nothing_lost(_read(settings) or _NONE, current, where(settings))
    _write(tx, settings, current)
    return current


def update_file(tx: Transaction, settings: Settings, *, may_be_missing: bool = False) -> None:
    """After a change. What only the file knows stays in it, until somebody applies it."""
    tx.lock(NAME)
    stored = (_read(settings) or _NONE) if may_be_missing else _expected(tx, settings)
    if (merged := stored.with_newer(export_obligations(tx))) != stored:
        _write(tx, settings, merged)


def require_nothing_lost(stored: Obligations, current: Obligations, name: str) -> None:
    """An export from a freshly restored database must not wipe out the only newer copy."""
    if stored.unknown_to(current):
        raise ConflictError(
            f"{name} has entries that the database lacks; `obligations apply` it first"
        )


def require_database_knows_all(tx: Transaction, settings: Settings) -> None:
    """Call it before destroying data. A restored database may have forgotten a hold."""
    if unknown := _expected(tx, settings).unknown_to(export_obligations(tx)):
        raise ConflictError(
            f"{where(settings)} has holds or requests that the database lacks ({len(unknown):,}), "
            "as after a restore, so nothing is destroyed. Fix: run `upkeep obligations apply`, "
            "or move the file away if it belongs to another database"
        )


def differences(tx: Transaction, settings: Settings) -> list[str]:
    """The ids of the holds and requests that the file and the database do not agree on."""
    stored = _expected(tx, settings)

    def facts(obligations: Obligations) -> set[tuple[object, ...]]:
        # The further rows of a held person follow from that hold, and a preview may add some.
        own = (hold for hold in obligations.holds if not hold.part_of)
        holds = {(h.id, h.table_name, h.row_key, h.released_at) for h in own}
        requests = {(r.id, len(r.steps)) for r in obligations.requests if stored.format >= 3}
        return holds | requests | {(erasure.id,) for erasure in obligations.erasures}

    differing = facts(stored) ^ facts(export_obligations(tx))
    return sorted({str(fact[0]) for fact in differing})


def _expected(tx: Transaction, settings: Settings) -> Obligations:
    """A missing file counts as empty only if none has ever been written, here or elsewhere."""
    was_written = tx.value(SQL.was_exported)
    if (stored := _read(settings)) is None and was_written:
        raise ConflictError(
            f"{where(settings)} is missing, so Upkeep cannot tell whether the database has lost "
            "a hold, and destroys nothing. Fix: put the file there, or, if the database has not "
            "been restored, run `upkeep obligations export`"
        )
    return stored or _NONE


def _read(settings: Settings) -> Obligations | None:
    store = own_files(settings)
    return parse_obligations(store.read(NAME), where(settings)) if store.exists(NAME) else None


def _write(tx: Transaction, settings: Settings, obligations: Obligations) -> None:
    own_files(settings).write(NAME, obligations.as_file())
    tx.run(SQL.note_export)
