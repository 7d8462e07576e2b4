"""Decides what stays out of an access file, because it is or may be a credential."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.credentials import (
    has_known_form,
    is_secret_column,
    is_secret_name,
    looks_like_credential,
    secret_paths,
    without_assigned_secrets,
)
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.database.catalog import Column
from orchestration.wording import words_of


def vouched_for(entry: Entry) -> set[str]:
    return {*entry.table.not_personal, *(entry.setting.not_personal if entry.setting else ())}


def likely_secrets(
    entry: Entry,
    columns: Mapping[str, Column | None],
    rows: Sequence[ArchivedRow],
    links: Collection[str] = (),
) -> list[Field]:
    """Only `not_personal` clears a name. Any class, or being an id, clears a random value."""
    ids = (name for name in columns if words_of(name).endswith("_id"))
    cleared = {*entry.personal, *entry.identifier_fields, *links, *ids}
    found = (
        part
        for name, column in columns.items()
        if name not in vouched_for(entry)
        for part in _in_column(entry, name, column, rows, by_value=name not in cleared)
    )
    return list(dict.fromkeys(found))


def _in_column(
    entry: Entry, name: str, column: Column | None, rows: Sequence[ArchivedRow], *, by_value: bool
) -> Iterator[Field]:
    table, values = entry.table.name, [value for row in rows if (value := row[name])]
    is_named = is_secret_column(column, table) if column else is_secret_name(name, table)
    is_named |= bool(column and column.name != name and is_secret_name(name))  # it was renamed
    # A part of an array's text cannot be cut out of its JSON.
    is_named |= bool(column and column.category == "A") and any(
        without_assigned_secrets(value) != value for value in values
    )
    if is_named or any(map(looks_like_credential if by_value else has_known_form, values)):
        yield Field(name)
    else:
        yield from (Field(name, p) for v in values for p in secret_paths(v, by_value=by_value))
