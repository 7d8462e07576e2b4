"""Finds an address in the tables. Python compares, so the address never reaches the database."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from orchestration.database import Queries, Row, Table, Transaction, catalog
from orchestration.database.problems import refuse_on_errors, require_present, table_problems
from orchestration.database.queries import compose, identifier
from orchestration.errors import UsageError
from orchestration.retention.pseudonyms import PSEUDONYM, Pseudonyms, identity
from orchestration.retention.rules import pseudonymize
from orchestration.settings import Settings

SQL = Queries(__file__)
_FETCH = 5000
_DOMAIN = r"@[\w-]+(?:\.[\w-]+)*"
# Where an address begins in free text is a guess, so both readings are tried.
_ADDRESSES = [re.compile(rf"[\w.+%{extra}-]{{1,64}}{_DOMAIN}") for extra in ("", r"'=&\\")]


@dataclass(frozen=True)
class Mention:
    table: str
    column: str
    key: str


def require_address(address: str) -> None:
    if not address.strip():
        raise UsageError("the address is empty")


def lead_addresses(tx: Transaction, settings: Settings) -> Iterator[tuple[str, Row]]:
    """Each lead, with the identity of each address that it has."""
    change = pseudonymize(settings).change
    require_present(tx, change.table)
    refuse_on_errors(table_problems(tx, change.table))
    registered_at = SQL.python_time.format(time=identifier("item", "registered_at"))
    for column in {*change.pseudonym_columns, change.table.column_name("email")}:
        if column:
            items = change.table.view(address=identifier(column))
            query = SQL.addresses.format(items=items, registered_at=registered_at)
            for rows in tx.stream(query, _FETCH):
                yield from ((identity(lead.address), lead) for lead in rows)


def lookup(tx: Transaction, settings: Settings, address: str) -> list[Row]:
    require_address(address)
    wanted = Pseudonyms(settings).identities(address)
    found = {lead.key: lead for each, lead in lead_addresses(tx, settings) if each in wanted}
    return list(found.values())


def mentions(tx: Transaction, table: Table, is_wanted: Callable[[str], bool]) -> list[Mention]:
    """The rows whose text, array or JSON columns hold a wanted address or its pseudonym."""
    columns = catalog.columns(tx, table)
    key = table.column_name("id")
    key_sql = identifier(key) if key in columns else compose("ctid")
    return [
        Mention(table.label, name, row.key)
        for name, column in columns.items()
        if column.category in ("S", "A") or column.type in ("json", "jsonb", "xml")
        for rows in tx.stream(
            SQL.mentions.format(key=key_sql, column=identifier(name), table=table.sql), _FETCH
        )
        for row in rows
        if any(map(is_wanted, _identities_in(row.text)))
    ]


def _identities_in(text: str) -> set[str]:
    unescaped = re.sub(r"\\[nrt]", " ", text)
    found = [text, *(address for pattern in _ADDRESSES for address in pattern.findall(unescaped))]
    return {*map(identity, found), *PSEUDONYM.findall(text)}
