"""Decides whether a table's keys may be shown. In doubt they are masked."""

import re
from collections.abc import Collection, Iterator

from orchestration.audit.masking import KeyMask, behind
from orchestration.database import Table, Transaction, catalog
from orchestration.database.queries import compose
from orchestration.settings import Settings
from orchestration.settings.data_map import MapSection, OtherPerson
from orchestration.settings.tables import KeyedTable, OwnRule, TableMapping

# A number, a time or a UUID is taken for a mere id, unless its name says that it may be more.
_PLAIN_CATEGORIES = ("N", "D", "B", "E")
_TELLING_COLUMN = re.compile(
    r"token|secret|passw|session|key|code|nonce|phone|mobil|handy|(^|_)tel|msisdn|fax"
    r"|ssn|tax|steuer|passport|birth|geburt|card|iban",
    re.IGNORECASE,
)
_TABLE_OF_CREDENTIALS = re.compile(
    r"token|secret|session|key|credential|login|otp|magic|link|invit|reset|recover|verif|confirm"
    r"|unsubscri|activation|opt_?in",
    re.IGNORECASE,
)


def mask_of(tx: Transaction, settings: Settings, table: Table) -> KeyMask:
    columns = catalog.columns(tx, table)
    has_key = table.key_columns and {*table.key_columns} <= {*columns}
    key = set(table.key_columns if has_key else catalog.best_key(tx, table))
    sections = list(_sections_about(settings, table))
    unstated = key.difference(*(section.not_personal for section in sections))
    plain = {name for name in unstated if columns[name].category in _PLAIN_CATEGORIES}
    if (
        not columns  # the table is gone, so nothing is known of its key
        or any(key & _personal_columns(section) for section in sections)
        or any(map(_TELLING_COLUMN.search, unstated))
        or (unstated - plain and _TABLE_OF_CREDENTIALS.search(table.name))
    ):
        return KeyMask(table.label, settings, "every key")
    has_text = any(columns[name].base_type != "uuid" for name in unstated - plain)
    if has_text:
        return KeyMask(table.label, settings, "all but UUIDs")
    return KeyMask(table.label, settings, "long numbers" if plain else "addresses")


def keys_behind(
    tx: Transaction, settings: Settings, table: Table, masks: Collection[str]
) -> Iterator[str]:
    """A mask cannot be reversed, so each key of the table is masked and compared."""
    query = compose("SELECT {0} FROM {1} WHERE {0} IS NOT NULL", table.row_key.text, table.sql)
    for keys in tx.stream_column(query, 10_000) if masks else ():
        yield from behind(settings, masks, keys)


def _sections_about(settings: Settings, table: Table) -> Iterator[KeyedTable | TableMapping]:
    mappings: dict[str, TableMapping] = dict(settings.tables)
    with_related: list[OwnRule | TableMapping] = [*settings.rules.values(), *mappings.values()]
    named: list[KeyedTable] = [*settings.map.values(), *settings.rules.values()]
    named += [related for section in with_related for related in section.related]
    place = table.schema, table.name
    yield from (each for each in named if each.table == place[1] and each.schema_name == place[0])
    yield from (
        each for name, each in mappings.items() if (each.schema_name, each.table or name) == place
    )


def _personal_columns(section: KeyedTable | TableMapping) -> set[str]:
    if not isinstance(section, MapSection):
        return set(section.personal)
    people: list[MapSection | OtherPerson] = [section, *section.people.values()]
    named = (names for each in people for names in (each.personal, *each.identifiers.values()))
    return {*section.secret}.union(*named)
