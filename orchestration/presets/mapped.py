"""What the built-in rules take from `[tables.NAME]` and `[jobs.NAME]`."""

import re

from orchestration.data_map.changes import Change
from orchestration.database import Table
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE

_PLAIN_VALUE = re.compile(
    r"('[^']+'|true|false|\d+|now\(\)|current_\w+)(::[\w .\"]+)?", re.IGNORECASE
)


def stamping(settings: Settings, job: str, table: str, **stamps: str) -> Change:
    return Change(Table.reference(settings, table), stamps=stamps, set=settings.job(job).set)


def could_remove_data(change: Change, state: str | None = None) -> bool:
    """Whether `set` does more than put a plain value into a column that notes the row's `state`."""
    table = change.table
    stamped = {table.column_name(name) for name in change.stamps}
    meaning = table.meanings[state].as_string() if state else ""
    return not all(
        _PLAIN_VALUE.fullmatch(value)
        and (column in stamped or re.search(rf"(?<![\w']){re.escape(column)}(?![\w'])", meaning))
        for column, value in change.set.items()
    )


def assumed(settings: Settings, table: str, *meanings: str) -> dict[str, str]:
    """Those of these meanings that the settings do not state, with the column that each reads."""
    stated = getattr(settings.tables, table).meanings
    return {name: REFERENCE[table].meanings[name][0] for name in meanings if name not in stated}


def terms_of(settings: Settings, job: str, table: str) -> dict[str, object]:
    mapping = getattr(settings.tables, table).model_dump(mode="json", exclude_defaults=True)
    terms = {"mapping": mapping, "set": settings.job(job).set}
    return {name: value for name, value in terms.items() if value}
