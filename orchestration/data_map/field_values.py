"""The values of one field, each by itself, without what a rule or an erasure has written there."""

from collections.abc import Collection, Iterator

from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.identities import stored_values
from orchestration.data_map.pseudonyms import ERASED, PSEUDONYM
from orchestration.database import Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.queries import compose
from orchestration.settings.tables import Constant


def values_in_text(
    entry: MapEntry, name: str, column: catalog.Column | None, text: str | None
) -> list[str]:
    """`text` is that of the whole column. A plain text is one value, whatever it looks like."""
    part, how = Field.parse(name), entry.personal.get(name)
    has_several = part.path or (column and (column.is_json or column.category == "A"))
    return [
        value
        for value in (stored_values(text, part) if has_several else [text or ""])
        if value.strip() and not (value.startswith(ERASED) or PSEUDONYM.fullmatch(value))
        if not (isinstance(how, Constant) and value == how.constant)
    ]


def read_values(
    tx: Transaction, entry: MapEntry, name: str, by: Key | None = None, keys: Collection[str] = ()
) -> Iterator[str]:
    """The field's values in the given rows, or in all. Reading them keeps `tx` busy."""
    part, table = Field.parse(name), entry.table
    column = catalog.columns(tx, table).get(part.column)
    chosen, parameters = (by.matches(), by.parameters(keys)) if by else (compose("true"), {})
    query = compose("SELECT {} FROM {} WHERE {}", part.column_text, table.sql, chosen)
    for (text,) in tx.tuples_one_by_one(query, **parameters):
        yield from values_in_text(entry, name, column, text)
