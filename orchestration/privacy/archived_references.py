"""Takes an erased person out of other people's archived rows: `clear` and `mentions`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from uuid import UUID

from orchestration.data_map.archives.as_table import UNREADABLE, values_in
from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.archives.reading import OpenFile
from orchestration.data_map.archives.record import ArchiveRecord
from orchestration.data_map.links import Link
from orchestration.privacy.search import requests_named_in, without_mentions
from orchestration.privacy.traces import Traces, references
from orchestration.settings.data_map import Replacement
from orchestration.settings.tables import Constant


def references_in(
    archives: ArchiveRecord, traces: Traces, file: OpenFile
) -> Iterator[tuple[UUID, int, Link]]:
    """Each as its request, the row's place in the file, and the edge that leads to the person."""
    for edge in (e for e in references(archives.data_map) if e.member == file.table.label):
        with suppress(*UNREADABLE):  # such rows cannot be restored as they are
            values = values_in(archives.tx, file.table, file.rows, edge.member_key)
            for place, value in enumerate(values):
                for request in traces.referred_to(edge, value, file.written_at) if value else ():
                    yield request, place, edge


def without_mention(
    traces: Traces, file: OpenFile, row: ArchivedRow, name: str, request: UUID
) -> ArchivedRow:
    """The row as it is, unless the map says what becomes of a text that names the person."""
    column = file.table.columns.get(name)
    how = file.table.entry.mentions.get(column.name) if column else None
    if not (column and how) or traces.may_name_another(request):
        return row
    if request not in requests_named_in(row[name] or "", traces.matcher):
        return row  # a mere name may be that of a namesake who is archived too
    if not isinstance(how, Replacement):
        return row | {name: how.constant if isinstance(how, Constant) else None}
    new = without_mentions(row[name] or "", traces.matcher, request, how.replace)
    # No database is here to notice a broken array or document.
    is_sound = column.category == "S" or re.fullmatch(r"[\w \[\]*.@-]+", how.replace)
    is_gone = request not in requests_named_in(new, traces.matcher)
    return row | {name: new} if is_sound and is_gone else row
