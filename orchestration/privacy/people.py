"""Finds a person's rows. Python compares, so the identifier never reaches the database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from orchestration.audit.masking import behind
from orchestration.data_map.change_problems import field_problems
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.data_map.identities import identity_of
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.links import Link
from orchestration.data_map.pseudonyms import ERASED, PSEUDONYM
from orchestration.data_map.walk import Rows, Walk, rows_of_person
from orchestration.database import Queries, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.problems import (
    Problem,
    has_error,
    key_problems,
    refuse_on_errors,
    table_problems,
)
from orchestration.database.queries import compose
from orchestration.errors import UsageError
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
    has_identifier: bool = True  # otherwise only its key is that of a row which had it


def require_known_kind(data_map: DataMap, kind: str) -> None:
    known = {"email", "phone"}.union(*(entry.identifiers for entry in data_map.entries.values()))
    if kind not in known:
        raise UsageError(
            f"no table has an identifier of the kind {kind}; {suggestion(kind, known)}"
        )


def reading_problems(tx: Transaction, data_map: DataMap) -> Iterator[Problem]:
    """What would keep a walk from finding all of a person's rows, and only theirs."""
    for entry in data_map.of_people:
        table, fix = entry.table, f"correct it in [{entry.table.setting}]"
        secret = entry.setting.secret if entry.setting else ()
        problems = table_problems(tx, table)
        if not has_error(problems):
            problems += field_problems(tx, table, [*entry.identifier_fields, *secret], fix)
            if not table.key_columns:
                problems.append(
                    Problem(f"{table.label} has no key", f"give it `key` in [{table.setting}]")
                )
            elif not table.key_is_shared:
                problems += key_problems(tx, table)
        yield from problems
        if not has_error(problems):
            yield from _partial_links(tx, data_map, entry)


def _partial_links(tx: Transaction, data_map: DataMap, owner: Entry) -> Iterator[Problem]:
    """Such as a link to a customer's number, which is unique only together with the tenant."""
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
    found = defaultdict[UUID, dict[tuple[str, str], Match]](dict)
    kind_of = {erasure.id: erasure.identifier_kind for erasure in matcher.erasures}
    for entry in data_map.entries.values():
        for kind in sorted(matcher.kinds):
            for name in entry.identifiers.get(kind, ()):
                query = SQL.identifier_values.format(
                    key=entry.table.row_key.text,
                    value=Field.parse(name).text,
                    created=entry.created or compose("NULL"),
                    table=entry.table.sql,
                )
                for key, value, created in tx.tuples_one_by_one(
                    query, pattern="|".join(matcher.patterns({kind}))
                ):
                    for request in matcher.requests_of(identity_of(value, kind, matcher.region)):
                        if kind_of[request] == kind:
                            match = Match(
                                entry.label, key, bool(PSEUDONYM.fullmatch(value)), created
                            )
                            found[request][entry.label, key] = match
    return defaultdict(list, {request: list(each.values()) for request, each in found.items()})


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
    """A mask cannot be reversed, so each key of each table is masked and compared."""
    found = []
    for entry in data_map.entries.values():
        table = entry.table
        if table.key_columns and mask_of(tx, settings, table).hides != "addresses":
            query = compose(
                "SELECT {0} FROM {1} WHERE {0} IS NOT NULL", table.row_key.text, table.sql
            )
            for keys in tx.stream_column(query, 10_000):
                found += [
                    Match(entry.label, key, False, None) for key in behind(settings, masked, keys)
                ]
    return found


def as_rows(matches: Iterable[Match]) -> Rows:
    rows = defaultdict(set)
    for match in matches:
        rows[match.table].add(match.key)
    return rows


class Person:
    """Walks from a person's own rows to what is theirs, and not on to other people."""

    def __init__(
        self,
        tx: Transaction,
        data_map: DataMap,
        matcher: Matcher,
        request: UUID,
        vouched: Rows | None = None,
    ) -> None:
        """`vouched` are rows that somebody has found to be the person's, identifier or not."""
        self._vouched = vouched or {}
        self._tx, self._map, self._matcher, self._request = tx, data_map, matcher, request
        self._aliases: set[str] = set()

    def confirm(self, matches: Mapping[str, set[str]]) -> Rows:
        """Those that still have the identifier. Their other identifiers are this person's too."""
        confirmed = defaultdict(set)
        for label, keys in matches.items():
            identities = self._identities(self._map.entries[label], keys)
            for key in keys:
                requests = (self._matcher.requests_of(each) for each in identities[key])
                if key in self._vouched.get(label, ()) or any(self._request in r for r in requests):
                    confirmed[label].add(key)
                    self._aliases |= identities[key]
        return confirmed

    def walk(self, starts: Mapping[str, set[str]], earlier: Walk | None = None) -> Walk:
        return rows_of_person(self._tx, self._map, starts, self._names_others, earlier)

    def _names_others(self, entry: Entry, link: Link, keys: set[str]) -> set[str]:
        identities = self._identities(entry, keys)
        # A rule's `related` says only that a row goes with another, and not whose it is.
        return {
            key
            for key in keys
            if (identities[key] or link.from_rule) and not identities[key] & self._aliases
        }

    def _identities(self, entry: Entry, keys: set[str]) -> dict[str, set[str]]:
        table, found = entry.table, defaultdict(set)
        for kind, names in entry.identifiers.items():
            for name in names:
                parts = (
                    table.row_key.text,
                    Field.parse(name).text,
                    table.sql,
                    table.row_key.matches(),
                )
                query = compose("SELECT {}, {} FROM {} WHERE {}", *parts)
                for key, value in self._tx.tuples(query, **table.row_key.parameters(keys)):
                    if value and value.strip() and not value.startswith(ERASED):
                        found[key].add(identity_of(value, kind, self._matcher.region))
        return found
