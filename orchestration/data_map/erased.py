"""What an erasure does to an entry's rows, and which rows it has been done to."""

from collections.abc import Collection

from orchestration.audit.masking import spellings
from orchestration.data_map.changes import Change
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import AnyTreatment, for_good
from orchestration.database import Queries, Transaction, catalog
from orchestration.database.selecting import select_keys
from orchestration.settings import Settings

SQL = Queries(__file__)


def treatments_of(entry: MapEntry) -> dict[str, AnyTreatment]:
    """An identifier goes too, even if it was not listed as personal."""
    unlisted = [name for name in entry.identifier_fields if name not in entry.table.not_personal]
    return {**dict.fromkeys(unlisted, "pseudonym"), **entry.personal}


def change_for(tx: Transaction, entry: MapEntry, *, nothing_stays: bool = True) -> Change | None:
    """None if an erasure leaves this table's rows as they are."""
    if entry.on_erasure == "delete":
        return Change(entry.table, deletes=True)
    columns = catalog.columns(tx, entry.table)
    treatments = {} if entry.on_erasure == "keep" else treatments_of(entry)
    personal = {
        name: for_good(how, columns.get(name), entry.table, is_secret=name in entry.secret)
        for name, how in treatments.items()
    }
    stamps = entry.stamps if nothing_stays else {}
    assigned = {**(entry.stamps_instead if nothing_stays else {}), **entry.set}
    if stamps and entry.set and not entry.stamps_instead:
        assigned = {
            c: sql for n, sql in stamps.items() if (c := entry.table.column_name(n))
        } | assigned
    change = Change(entry.table, personal=personal, stamps=stamps, set=assigned, columns=columns)
    return change if personal or assigned else None


def erased_among(
    tx: Transaction, settings: Settings, entry: MapEntry, keys: Collection[str]
) -> set[str]:
    """The people whose erasure is on record, and whose row has not been filled again since."""
    if not keys or entry.on_erasure != "scrub":
        return set()
    table, names = entry.table, spellings(settings, keys)
    recorded = {*tx.column(SQL.recorded_as_erased, table=table.label, keys=names)}
    found = {key for key in keys if not recorded.isdisjoint(spellings(settings, [key]))}
    if found and (change := change_for(tx, entry)):
        found -= select_keys(tx, table, table.row_key, table.row_key, found, change.is_unscrubbed)
    return found
