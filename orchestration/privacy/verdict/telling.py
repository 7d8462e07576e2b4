"""Reads from a person's rows what else to search for: other identifiers, names and numbers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, product

from stdnum import iban

from orchestration.common.errors import UsageError
from orchestration.common.wording import words_of
from orchestration.data_map.credentials import is_secret_name
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.identities import identifiers_in, stored_values
from orchestration.data_map.pseudonyms import ERASED, PSEUDONYM, visible
from orchestration.database import Transaction, catalog
from orchestration.database.queries import compose, join
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.search import SEARCHED_KINDS
from orchestration.privacy.verdict.notes import Sort
from orchestration.settings.tables import Constant

_FIRST_NAME = re.compile(r"(first|given|fore|vor)_?name$")
_LAST_NAME = re.compile(r"(last|family|sur|nach)_?name$")
_FULL_NAME = re.compile(
    r"^name$|(full|display|real|legal|contact|customer|user|person)_?name$|contact_person|holder$"
)
_USER_NAME = re.compile(r"(user|nick|screen|login|benutzer)_?name$|(^|_)(login|handle|nick)$")
_NUMBER = re.compile(
    r"iban|account_n|konto|passport|ausweis|(^|_)(ssn|uid|sub)$|social_security|licen[cs]e"
    r"|(tax|national|steuer|vat|card)_?(id|n)"
    r"|(external|remote|provider|stripe|paypal|google|github|facebook|apple|sso|oauth|account)"
    r"\w*_id$"
)
_STREET = re.compile(r"(street|stra(ss|ß)e)(_address)?$|^address(_?line)?$")
_TEXT = re.compile(r"(subject|title|betreff|comments?|text|body|content|message|notes?|reason)$")
_OWN_TEXT = re.compile(r"(?!(?:Re|AW|Fwd?):)(?=.{16})(?=\S+ \S).{10,200}(?!\w)", re.IGNORECASE)
_MOST_TEXTS = 10  # each slows the search
_SHORTEST, _LONGEST = 5, 200


@dataclass
class Telling:
    identifiers: set[Identifier] = field(default_factory=set)
    values: dict[str, Sort] = field(default_factory=dict)


def telling_in(
    tx: Transaction, data_map: DataMap, region: str, rows: Mapping[str, set[str]]
) -> Telling:
    found, texts = Telling(), dict[str, Sort]()
    for label, keys in rows.items():
        entry = data_map.entries[label]
        if not keys or entry.on_erasure == "keep":
            continue
        columns = catalog.columns(tx, entry.table)
        is_about_them = describes_person(tx, data_map, entry)
        going = _fields_that_go(data_map, entry, columns)
        for row in _read(tx, entry, [*going, *entry.identifier_fields], keys):
            for kind, value in identifiers_in(entry, row):
                if kind in SEARCHED_KINDS:
                    with suppress(UsageError):  # such as `n/a`, or a pseudonym
                        found.identifiers.add(Identifier.parse(value, kind, region))
                elif _is_like_an_id(value):
                    found.values[value] = "distinct"
            values = {name: each for name in going if (each := _value(entry, name, row))}
            found.values |= _names(values, columns) if is_about_them else {}
            found.values |= dict.fromkeys(_numbers(values), "number")
            for text in _beginnings(_in_documents(row)):
                texts.setdefault(text, "quoted")
            texts |= dict.fromkeys(_beginnings(_named(values, _TEXT)), "text")
    # Replies and snapshots repeat a text. The longest are the least likely to be another's too.
    longest = sorted(texts, key=lambda text: (texts[text], len(text), text), reverse=True)
    quoted = {text: texts[text] for text in longest[:_MOST_TEXTS]}
    staying = (keys for k, keys in rows.items() if data_map.entries[k].on_erasure != "delete")
    keys_of_rows = set[str]().union(*staying)  # other rows still point at these
    found.values = {
        value: sort
        for value, sort in (quoted | found.values).items()
        if _SHORTEST <= len(value) <= _LONGEST and value not in keys_of_rows
    }
    return found


def holds_names(column: str) -> bool:
    return any(
        p.search(words_of(column)) for p in (_FIRST_NAME, _LAST_NAME, _FULL_NAME, _USER_NAME)
    )


def describes_person(tx: Transaction, data_map: DataMap, entry: MapEntry) -> bool:
    """A name in any other row, such as one of their address book, may be somebody else's."""
    unique = catalog.unique_keys(tx, entry.table)
    return bool(entry.is_person or entry.same_person) or any(
        data_map.entries[link.owner].is_person and (link.owner_points or link.columns in unique)
        for link in data_map.links_from[entry.label]
    )


def _fields_that_go(
    data_map: DataMap, entry: MapEntry, columns: Mapping[str, catalog.Column]
) -> list[str]:
    links = data_map.pointing_columns(entry.label)
    deleted = [name for name in columns if name not in entry.known_fields and name not in links]
    return [
        name
        for name in (*entry.personal, *(deleted if entry.on_erasure == "delete" else ()))
        if not is_secret_name(name, entry.table.name)
        if name not in entry.secret or (name in columns and columns[name].is_json)
        if name not in columns or columns[name].category in "SN" or columns[name].is_json
    ]


def _read(
    tx: Transaction, entry: MapEntry, fields: list[str], keys: set[str]
) -> Iterator[dict[str, str | None]]:
    parts = [Field.parse(name) for name in fields]
    whole = {part.column for part in parts if part.path or part.name in entry.identifier_fields}
    # Of a long text, the beginning is enough.
    texts = {
        part.column: compose(
            "{}" if part.column in whole else "left({}, 2000)", Field(part.column).text
        )
        for part in parts
    }
    if texts:
        key = entry.table.row_key
        query = "SELECT DISTINCT {} FROM {} WHERE {}"
        query_parts = join(", ", texts.values()), entry.table.sql, key.matches()
        for values in tx.tuples(compose(query, *query_parts), **key.parameters(keys)):
            yield dict(zip(texts, values, strict=True))


def _value(entry: MapEntry, name: str, row: Mapping[str, str | None]) -> str | None:
    part, how = Field.parse(name), entry.personal.get(name)
    value = visible(next(iter(stored_values(row[part.column], part)), ""))
    is_written = value.startswith(ERASED) or PSEUDONYM.fullmatch(value)
    return None if is_written or (isinstance(how, Constant) and how.constant == value) else value


def _named(values: Mapping[str, str], pattern: re.Pattern[str]) -> list[str]:
    return [v for name, v in values.items() if pattern.search(words_of(name.split("->")[-1]))]


def _beginnings(texts: Iterable[str]) -> list[str]:
    return [match[0].strip() for match in map(_OWN_TEXT.match, texts) if match]


def _in_documents(row: Mapping[str, str | None]) -> Iterator[str]:
    for document in (text for text in row.values() if text and text[0] in "{["):
        for name, text in re.findall(r'"(\w+)": ?"([^"\\]*)', document):
            yield from [text] if _TEXT.search(words_of(name)) and name != "title" else []


def _names(values: Mapping[str, str], columns: Mapping[str, catalog.Column]) -> dict[str, Sort]:
    firsts, lasts = _named(values, _FIRST_NAME), _named(values, _LAST_NAME)
    full = [name for name in _named(values, _FULL_NAME) if len(name.split()) > 1]
    pairs = [*product(firsts, lasts), *((name.split()[0], name.split()[-1]) for name in full)]
    pairs = [(first, last) for first, last in pairs if not last.isdigit()]
    parts = (*firsts, *lasts, *chain(*pairs))
    found: dict[str, Sort] = {part: "part of a name" for part in parts if part[0].isupper()}
    unique = (v for k, v in values.items() if k in columns and columns[k].in_unique_index)
    for name in (*_named(values, _USER_NAME), *unique):
        if "@" not in name and not name.isdigit() and len(name) > _SHORTEST:
            found[name] = "word" if name.isalpha() else "distinct"
    for first, last in pairs:
        # A namesake is noticed by a part of their name, and short parts are not sought.
        sort: Sort = "distinct" if max(len(first), len(last)) >= _SHORTEST else "word"
        found |= dict.fromkeys([f"{first} {last}", f"{last} {first}", f"{last}, {first}"], sort)
    return found | dict.fromkeys(full, "distinct")


def _numbers(values: Mapping[str, str]) -> Iterator[str]:
    for name, value in values.items():
        if value[:2].isalpha() and value[2:4].isdigit() and iban.is_valid(value):
            yield from (iban.compact(value), iban.format(value))
        elif _is_like_an_id(value):
            is_street = " " in value and _STREET.search(words_of(name))
            yield from [value] if is_street or _NUMBER.search(words_of(name)) else []


def _is_like_an_id(value: str) -> bool:
    """A short number would be found everywhere."""
    return len(value) >= 9 if value.isdigit() else bool(re.search(r"\d", value))
