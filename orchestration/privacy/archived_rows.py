"""What an erasure leaves of one archived row."""

from orchestration.audit.masking import KeyMask
from orchestration.data_map.archives.files import KEY, PEOPLE, ArchivedRow
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.erased import treatments_of
from orchestration.data_map.fields import Field, for_good
from orchestration.data_map.json_text import replaced
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.pseudonyms import ERASED
from orchestration.data_map.random_values import random_text
from orchestration.database import Transaction
from orchestration.settings import Settings
from orchestration.settings.tables import Constant


def archived_mask(tx: Transaction, settings: Settings, table: ArchivedTable) -> KeyMask:
    """By the key that the rows had, which need not be the table's key today."""
    key = [table.columns.get(name) for name in table.entry.table.key_columns]
    if not (key and all(key)) or {*table.entry.table.key_columns} & {*treatments_of(table.entry)}:
        return KeyMask(table.label, settings, "every key")
    return mask_of(tx, settings, table.table.keyed_by(*(column.name for column in key if column)))


def after_erasure(table: ArchivedTable, mask: KeyMask, row: ArchivedRow) -> ArchivedRow | None:
    """The row after an erasure, or None if the row goes. A second erasure changes nothing."""
    if table.entry.on_erasure != "scrub":
        return row if table.entry.on_erasure == "keep" else None
    new, key = dict(row), str(row[KEY])
    placeholder = key if key.startswith(ERASED) else ERASED + mask.shown(key)
    for name, given in treatments_of(table.entry).items():
        # The row must stay fit to be restored.
        part, column = Field.parse(name), table.columns.get(name)
        how = for_good(given, column, table.table, is_secret=name in table.secret)
        value = how.constant if isinstance(how, Constant) else None
        if (text := new.get(part.column)) is None:
            continue
        if part.path:
            new[part.column] = replaced(text, part.path, value)
        elif how == "random":
            new[name] = random_text(text, column)
        elif how == "placeholder" or (
            given == "pseudonym" and (text.startswith(ERASED) or name not in table.columns)
        ):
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
