"""The links along which a live row can outlive its archived owner, as an order's address does."""

from collections.abc import Sequence
from contextlib import suppress

from orchestration.data_map.archives.as_table import UNREADABLE, values_in
from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.record import ArchiveRecord
from orchestration.data_map.links import Link
from orchestration.database import Transaction


def outliving_links(archives: ArchiveRecord) -> list[Link]:
    data_map, owners = archives.data_map, {table.label for table in archives.tables_with_files}
    return [link for link in data_map.links if link.owner in owners and not link.is_enforced]


def owners_values(
    tx: Transaction, table: ArchivedTable, rows: Sequence[ArchivedRow], link: Link
) -> set[str]:
    """What the owner's end of the link holds in these rows."""
    if rows and link.owner == table.label:
        with suppress(*UNREADABLE):  # no live row has a value that today's type refuses
            return {*filter(None, values_in(tx, table, rows, link.owner_key))}
    return set()
