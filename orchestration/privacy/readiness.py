"""Refuses a request that would miss a person's data, and could not know that it had."""

from collections.abc import Iterator

from orchestration.audit.hashing_keys import pseudonym_keys
from orchestration.common.errors import ConflictError
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.fields import Field
from orchestration.database import Queries, Transaction
from orchestration.database.problems import Problem, refuse_on_errors
from orchestration.privacy.people import reading_problems
from orchestration.privacy.scope import Scope
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration

SQL = Queries(__file__, "readiness.sql")
_NOTE = "map_in_code"


def map_for_request(tx: Transaction, scope: Scope) -> DataMap:
    data_map = DataMap.load(tx, scope.entries)
    refuse_on_errors([*_other_settings(tx, scope.settings), *_missing_tables(tx, scope, data_map)])
    refuse_on_errors(reading_problems(tx, data_map))
    refuse_on_errors(_missing_keys(tx, scope.settings, data_map))
    return data_map


def require_current_map(settings: Settings) -> None:
    """For a new request. Once a person's own row is erased, nothing leads to a table it missed."""
    if settings.has_outdated_map():
        raise ConflictError(
            "`map`, `recipients`, `rules` or `tables` have been edited since Upkeep was started, "
            "so a request could miss data. Fix: restart Upkeep, or use the command"
        )


def note_for_run(settings: Settings) -> dict[str, str]:
    """For a run's audit record, by which a request learns of a map that exists only in code."""
    return {_NOTE: settings.map_digest} if settings.has_map_in_code else {}


def _other_settings(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    slack = settings.checks.nightly_slack
    if tx.value(SQL.newest_note, note=_NOTE, slack=slack) not in (None, settings.map_digest):
        yield Problem(
            "Dagster's jobs are given `rules`, `map` or `tables` in code, and the settings here "
            "differ from theirs, so a request could miss data",
            "move those to upkeep.toml as they are. Others are accepted "
            f"{format_duration(slack)} after the last such run",
        )


def _missing_tables(tx: Transaction, scope: Scope, data_map: DataMap) -> Iterator[Problem]:
    for entry in scope.entries:
        table = entry.table
        if entry.label in data_map.entries or not entry.is_stated:
            continue
        if table.declared:
            yield Problem(f"There is no table {table.label}", f"correct [{table.setting}]")
        elif scope.settings.job("pseudonymize_leads").enabled and tx.value(
            SQL.was_seen, setting=table.setting
        ):
            yield Problem(
                f"The table {table.label} was there before, and is gone",
                f"name it in {table.setting}.table if it was renamed, or else set "
                "jobs.pseudonymize_leads.enabled = false",
            )


def _missing_keys(tx: Transaction, settings: Settings, data_map: DataMap) -> Iterator[Problem]:
    known = {*pseudonym_keys(settings), *settings.retention.lost_keys}
    for entry in data_map.entries.values():
        for name in (n for n in entry.identifier_fields if entry.personal.get(n) == "pseudonym"):
            query = SQL.pseudonym_key_ids.format(
                value=Field.parse(name).text, table=entry.table.sql
            )
            for key in sorted(set(tx.column(query)) - known):
                yield Problem(
                    f"{entry.label}.{name} has pseudonyms under the key {key}, which is missing, "
                    "so a request would not find those rows",
                    "put it back into UPKEEP_PSEUDONYM_KEYS, or, if it is gone for good, set "
                    f'retention.lost_keys = ["{key}"]',
                )
