"""The values of one field in archived rows."""

from collections.abc import Iterable, Iterator

from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.field_values import values_in_text
from orchestration.data_map.fields import Field


def archived_values(table: ArchivedTable, field: str, rows: Iterable[ArchivedRow]) -> Iterator[str]:
    """`field` has today's name."""
    if name := table.name_in_file(Field.parse(field).column):
        for row in rows:
            yield from values_in_text(table.entry, field, table.columns[name], row.get(name))
