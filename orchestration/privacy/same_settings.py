"""Keeps a request from using a data map that lacks what the jobs were given in code."""

from orchestration.database import Queries, Transaction
from orchestration.errors import ConflictError
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration

SQL = Queries(__file__, "same_settings.sql")
_NOTE = "map_in_code"


def note_for_run(settings: Settings) -> dict[str, str]:
    """For the settings in a run's audit record."""
    return {_NOTE: settings.map_digest} if settings.has_map_in_code else {}


def require_same_map(tx: Transaction, settings: Settings) -> None:
    slack = settings.checks.nightly_slack
    if tx.value(SQL.newest_note, note=_NOTE, slack=slack) not in (None, settings.map_digest):
        raise ConflictError(
            "Dagster's jobs are given `rules`, `map` or `tables` in code, and the settings here "
            "differ from theirs, so a request could miss data. Fix: move those to upkeep.toml as "
            f"they are. Others are accepted {format_duration(slack)} after the last such run"
        )
