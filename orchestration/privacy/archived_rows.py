"""What an erasure leaves of one archived row."""

from orchestration.audit.masking import KeyMask
from orchestration.data_map.archives.files import KEY, PEOPLE, ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.fields import AnyTreatment, Field
from orchestration.data_map.json_text import replaced
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.pseudonyms import ERASED
from orchestration.database import Transaction
from orchestration.settings import Settings
from orchestration.settings.tables import Constant


def archived_mask(tx: Transaction, settings: Settings, table: ArchivedTable) -> KeyMask:
    """By the key that the rows had, which need not be the table's key today."""
    key = [table.columns.get(name) for name in table.entry.table.key_columns]
    if not (key and all(key)) or {*table.entry.table.key_columns} & {*_treatments(table)}:
        return KeyMask(table.label, settings, "every key")
    return mask_of(tx, settings, table.table.keyed_by(*(column.name for column in key if column)))


def after_erasure(table: ArchivedTable, mask: KeyMask, row: ArchivedRow) -> ArchivedRow | None:
    """None if the row goes. Applied to its own result, it changes nothing."""
    if table.entry.on_erasure != "scrub":
        return row if table.entry.on_erasure == "keep" else None
    new, key = dict(row), str(row[KEY])
    placeholder = key if key.startswith(ERASED) else ERASED + mask.shown(key)
    for name, how in _treatments(table).items():
        part, value = Field.parse(name), how.constant if isinstance(how, Constant) else None
        if (text := new.get(part.column)) is None:
            continue
        if part.path:
            new[part.column] = replaced(text, part.path, value)
        elif how == "pseudonym" and (text.startswith(ERASED) or _needs_a_value(table, name)):
            new[name] = placeholder
        else:
            new[name] = value
    if new != row:  # a generated column may repeat what has just been removed
        new |= {name: None for name, column in table.columns.items() if column.is_generated}
    if any(new.get(name) != row.get(name) for name in table.entry.table.key_columns):
        new[KEY] = placeholder
    return new


def differs(row: ArchivedRow, new: ArchivedRow | None) -> bool:
    """In more than whom it names as its owner."""
    return new is None or {**new, PEOPLE: None} != {**row, PEOPLE: None}


def _treatments(table: ArchivedTable) -> dict[str, AnyTreatment]:
    """As in a live row, an identifier goes even if it was not listed as personal."""
    entry = table.entry
    unlisted = [name for name in entry.identifier_fields if name not in entry.table.not_personal]
    return {**dict.fromkeys(unlisted, "pseudonym"), **entry.personal}


def _needs_a_value(table: ArchivedTable, name: str) -> bool:
    """The row must stay fit to be restored."""
    return name not in table.columns or table.columns[name].not_null
