"""Finds the rows that have an identifier. Python compares, so it never reaches the database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from orchestration.common.errors import UsageError
from orchestration.data_map.change_problems import field_problems
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.data_map.identities import (
    EXTENSION,
    identities_of,
    less_likely_identities,
    stored_values,
)
from orchestration.data_map.key_masks import keys_behind, mask_of
from orchestration.data_map.pseudonyms import PSEUDONYM
from orchestration.data_map.walk import Row, Rows, by_label, people_behind
from orchestration.database import Queries, Query, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.problems import (
    Problem,
    has_error,
    key_problems,
    refuse_on_errors,
    table_problems,
)
from orchestration.database.queries import compose
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.identifiers import Identifier
from orchestration.settings import Settings
from orchestration.settings.values import suggestion

SQL = Queries(__file__)


@dataclass(frozen=True)
class Match:
    """A row that has the person's identifier."""

    table: str
    key: str
    pseudonymized: bool
    created: datetime | None  # only where the settings say which column that is
    has_identifier: bool = True  # False: only the row's key suggests that the row once had it
    is_doubtful: bool = False  # its value can be read as this identifier, or better as another


def require_known_kind(data_map: DataMap, kind: str) -> None:
    known = {"email", "phone"}.union(*(entry.identifiers for entry in data_map.entries.values()))
    if kind not in known:
        raise UsageError(
            f"no table has an identifier of the kind {kind}; {suggestion(kind, known)}"
        )


def reading_problems(tx: Transaction, data_map: DataMap) -> Iterator[Problem]:
    """What would keep a walk from finding all of a person's rows, and only theirs."""
    for entry in data_map.of_people.values():
        table, fix = entry.table, f"correct it in [{entry.table.setting}]"
        ends = data_map.pointing_columns(entry.label)
        ends += [name for link in entry.given_links for name in link.when]
        problems = table_problems(tx, table)
        if not has_error(problems):
            problems += field_problems(
                tx, table, [*entry.identifier_fields, *entry.secret, *entry.files, *ends], fix
            )
            if not table.key_columns:
                problems.append(
                    Problem(f"{table.label} has no key", f"give it `key` in [{table.setting}]")
                )
            elif not table.key_is_shared:
                problems += key_problems(tx, table)
        yield from problems
        if not has_error(problems):
            yield from _partial_links(tx, data_map, entry)
            yield from _links_in_lists(tx, data_map, entry)


def _links_in_lists(tx: Transaction, data_map: DataMap, entry: MapEntry) -> Iterator[Problem]:
    """A link has one value in each row, and would pass over a list in silence."""
    table, links = entry.table, (link for link in data_map.links if link.member == entry.label)
    for part in map(Field.parse, (n for k in links if not k.foreign_key for n in k.columns)):
        query = SQL.has_list.format(table=table.sql, texts=part.texts, value=part.value)
        column = catalog.columns(tx, table).get(part.column)
        if tx.value(query) if part.path else column and column.category == "A":
            yield Problem(
                f"The link {table.label}.{part.name} is a list, and a link must be one value",
                f'in [{table.setting}], name one item, as link = {{ sql = "ids[1]", to = "…" }}',
            )


def _partial_links(tx: Transaction, data_map: DataMap, owner: MapEntry) -> Iterator[Problem]:
    """Links that name too little, such as a customer's number that is unique only per tenant."""
    for link in (k for k in data_map.links if k.owner == owner.label and not k.owner_points):
        end, table = link.owner_key, owner.table
        if end == table.row_key:
            continue
        keys = [k for k in catalog.unique_keys(tx, table) if _is_part(end, Key.of(*k))]
        if keys and tx.value(SQL.repeats.format(end=end.text, is_set=end.is_set, table=table.sql)):
            setting = data_map.entries[link.member].table.setting
            yield Problem(
                f"The link of {link.member} leads to only a part of the key "
                f"({', '.join(keys[0])}) of {owner.label}, and so to several people",
                f"name all its columns in `link` in [{setting}]",
            )


def _is_part(part: Key, whole: Key) -> bool:
    return len(part.parts) < len(whole.parts) and all(each in whole.parts for each in part.parts)


def find_matches(tx: Transaction, data_map: DataMap, matcher: Matcher) -> dict[UUID, list[Match]]:
    """One scan of each identifier's column, for all requests."""
    found = defaultdict[UUID, dict[Row, Match]](dict)
    kind_of = {erasure.id: erasure.identifier_kind for erasure in matcher.erasures}
    for entry in data_map.entries.values():
        for kind in sorted(matcher.kinds):
            hits = [
                (request, each)
                for match, value in _values_like(tx, entry, kind, matcher)
                for request, each in _requests_for(match, value, kind, matcher)
                if kind_of[request] == kind
            ]
            for request, match in hits:
                found[request] |= {(m.table, m.key): m for m in _owners(tx, data_map, match)}
    return defaultdict(list, {request: list(each.values()) for request, each in found.items()})


def _requests_for(
    match: Match, value: str, kind: str, matcher: Matcher
) -> Iterator[tuple[UUID, Match]]:
    identities = identities_of(value, kind, matcher.region)
    sure = matcher.requests_of(*identities)
    less_likely = less_likely_identities(value, matcher.region) if sure and kind == "phone" else ()
    for request in sure:
        yield request, replace(match, is_doubtful=request in matcher.requests_of(*less_likely))
    # A request that release 0.2 stored does not say which extension of its number it meant.
    for number in (each.partition(EXTENSION)[0] for each in identities if EXTENSION in each):
        for request in matcher.requests_of(number) - matcher.requests_of(number + EXTENSION) - sure:
            yield request, replace(match, has_identifier=False)


def _values_like(
    tx: Transaction, entry: MapEntry, kind: str, matcher: Matcher
) -> Iterator[tuple[Match, str]]:
    pattern = "|".join(matcher.patterns({kind}))
    for part in map(Field.parse, entry.identifiers.get(kind, ())):
        query = rows_like(entry, part.column_text)
        for key, text, created in tx.tuples_one_by_one(query, pattern=pattern):
            for value in stored_values(text, part):
                yield Match(entry.label, key, bool(PSEUDONYM.fullmatch(value)), created), value


def rows_like(entry: MapEntry, text: Query, where: Query | None = None) -> Query:
    """The key, the text and the age of each row whose text matches the parameter `pattern`."""
    table, created = entry.table, entry.created or compose("NULL")
    return SQL.identifier_values.format(
        key=table.row_key.text,
        value=text,
        created=created,
        table=table.sql,
        where=where or compose("true"),
    )


def _owners(tx: Transaction, data_map: DataMap, match: Match) -> list[Match]:
    """A further identifier, such as a second address, stands for the row that it belongs to."""
    if not data_map.entries[match.table].same_person:
        return [match]
    owners = []
    for label, key in people_behind(tx, data_map, match.table, [match.key])[match.key]:
        entry = data_map.entries[label]
        query = rows_like(entry, compose("''"), entry.table.row_key.matches())
        for *_, created in tx.tuples(query, **entry.table.row_key.parameters([key]), pattern=""):
            owners.append(replace(match, table=label, key=key, created=created))
    return owners or [match]


def look_up(
    tx: Transaction, settings: Settings, data_map: DataMap, wanted: Identifier
) -> list[Match]:
    require_known_kind(data_map, wanted.kind)
    refuse_on_errors(reading_problems(tx, data_map))
    matcher = Matcher.for_looking_up(settings, wanted)
    return find_matches(tx, data_map, matcher)[matcher.erasures[0].id]


def rows_with_masked_key(
    tx: Transaction, settings: Settings, data_map: DataMap, masked: str
) -> list[Match]:
    return [
        Match(label, key, False, None)
        for label, entry in data_map.entries.items()
        if entry.table.key_columns and not entry.person
        if mask_of(tx, settings, entry.table).hides != "addresses"
        for key in keys_behind(tx, settings, entry.table, {masked})
    ]


def as_rows(matches: Iterable[Match]) -> Rows:
    return by_label((match.table, match.key) for match in matches)
