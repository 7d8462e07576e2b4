"""Removes an erased person's identifier from the texts that the map lists under `mentions`."""

from collections.abc import Sequence
from uuid import UUID

from orchestration.data_map.changes import Change
from orchestration.data_map.entries import Entry
from orchestration.data_map.executor import Executor, Task
from orchestration.data_map.fields import Field
from orchestration.database import catalog
from orchestration.database.isolation import RowRefusedError
from orchestration.database.queries import compose
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.search import requests_named_in, without_mentions
from orchestration.settings.data_map import Replacement


def scrub_mentions(
    executor: Executor,
    matcher: Matcher,
    request: UUID,
    entry: Entry,
    column: str,
    keys: Sequence[str],
) -> None:
    assert entry.setting
    tx, table, how = executor.tx, entry.table, entry.setting.mentions[column]
    key = table.row_key
    query = "SELECT {}, {} FROM {} WHERE {} AND {} IS NOT NULL FOR UPDATE"
    text = Field(column).text

    def texts() -> list[tuple[str, str]]:
        parts = key.text, text, table.sql, key.matches(), text
        return tx.tuples(compose(query, *parts), **key.parameters(keys))

    if isinstance(how, Replacement):
        new = {k: without_mentions(old, matcher, request, how.replace) for k, old in texts()}
        change = Change(table, rewrites=catalog.columns(tx, table)[column])
        task = Task(change, list(new), {column: {**new}})
    else:
        task = Task(Change(table, personal={column: how}), keys)
    executor.carry_out(lambda: [task], lambda: [task])
    if any(request in requests_named_in(each, matcher) for _, each in texts()):
        raise RowRefusedError(f"{entry.label}.{column} kept the identifier")
