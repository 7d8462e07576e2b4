"""What the built-in rules take from `[tables.NAME]` and `[jobs.NAME]`."""

import re
from collections.abc import Iterable

from orchestration.data_map.changes import Change
from orchestration.data_map.fields import Field
from orchestration.database import Table
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE

_PLAIN_VALUE = re.compile(
    r"('[^']+'|true|false|\d+|now\(\)|current_\w+)(::[\w .\"]+)?", re.IGNORECASE
)


def stamping(settings: Settings, job: str, table: str, **stamps: str) -> Change:
    return Change(Table.reference(settings, table), stamps=stamps, set=settings.job(job).set)


def could_remove_data(change: Change, personal: Iterable[str], state: str | None = None) -> bool:
    """Whether the settings make it write more than plain values that note the row's `state`."""
    table = change.table
    if {*change.set, *table.on_update} & {Field.parse(name).column for name in personal}:
        return True
    if not all(_is_bookkeeping(column, value) for column, value in table.on_update.items()):
        return True
    stamped = {table.column_name(name) for name in change.stamps}
    meaning = table.meanings[state].as_string() if state else ""
    return not all(
        _PLAIN_VALUE.fullmatch(value)
        and (column in stamped or re.search(rf"(?<![\w']){re.escape(column)}(?![\w'])", meaning))
        for column, value in change.set.items()
    )


def _is_bookkeeping(column: str, value: str) -> bool:
    counts_up = rf'"?{re.escape(column)}"? *\+ *\d+'
    return bool(_PLAIN_VALUE.fullmatch(value) or re.fullmatch(counts_up, value, re.IGNORECASE))


def assumed(settings: Settings, table: str, *meanings: str) -> dict[str, str]:
    """The meanings that the settings do not state, with the column that each reads."""
    stated = getattr(settings.tables, table).meanings
    return {name: REFERENCE[table].meanings[name][0] for name in meanings if name not in stated}


def terms_of(settings: Settings, job: str, table: str) -> dict[str, object]:
    mapping = getattr(settings.tables, table).model_dump(mode="json", exclude_defaults=True)
    terms = {"mapping": mapping, "set": settings.job(job).set}
    return {name: value for name, value in terms.items() if value}
