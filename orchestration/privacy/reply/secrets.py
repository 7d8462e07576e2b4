"""Decides what stays out of an access file, because it is or may be a credential."""

from collections.abc import Collection, Iterable, Mapping

from orchestration.common.wording import words_of
from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.credentials import (
    has_known_form,
    is_secret_column,
    is_secret_name,
    looks_like_credential,
    secret_paths,
    without_assigned_secrets,
)
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.database.catalog import Column


def vouched_for(entry: MapEntry) -> set[str]:
    return {*entry.table.not_personal, *(entry.setting.not_personal if entry.setting else ())}


class SecretFinder:
    """Only `not_personal` clears a name. Any class, or being an id, clears a random value."""

    def __init__(
        self, entry: MapEntry, columns: Mapping[str, Column | None], links: Collection[str]
    ) -> None:
        ids = (name for name in columns if words_of(name).endswith("_id"))
        self._cleared = {*entry.personal, *entry.identifier_fields, *links, *ids}
        self._columns = {k: column for k, column in columns.items() if k not in vouched_for(entry)}
        named = (k for k, column in self._columns.items() if _is_named(k, column, entry.table.name))
        self._found = dict.fromkeys(map(Field, named))

    @property
    def found(self) -> list[Field]:
        return [
            part for part in self._found if not (part.path and Field(part.column) in self._found)
        ]

    def look_at(self, row: ArchivedRow) -> None:
        for name, column in self._columns.items():
            if value := row[name]:
                is_binary = bool(column and column.base_type == "bytea")
                by_value = not (is_binary or name in self._cleared)
                paths = _paths_in(value, column, by_value=by_value)
                self._found |= dict.fromkeys(Field(name, path) for path in paths)


def _is_named(name: str, column: Column | None, table: str) -> bool:
    """An archived column may have been renamed since."""
    if not column:
        return is_secret_name(name, table)
    return is_secret_column(column, table) or (column.name != name and is_secret_name(name))


def _paths_in(value: str, column: Column | None, *, by_value: bool) -> Iterable[tuple[str, ...]]:
    is_one = looks_like_credential if by_value else has_known_form
    # A part of an array's text cannot be cut out of its JSON.
    is_array = column and column.category == "A"
    if is_one(value) or (is_array and without_assigned_secrets(value) != value):
        return [()]
    return secret_paths(value, by_value=by_value)
