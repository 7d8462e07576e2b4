"""Tells the hits that are somebody else's own data, because they share a name or a number."""

from collections import defaultdict
from collections.abc import Iterator
from uuid import UUID

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.fields import Field
from orchestration.data_map.walk import Row, by_label, members_with, people_behind, values_of
from orchestration.database import Transaction
from orchestration.database.queries import compose, literal
from orchestration.database.selecting import select_keys
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.search import Mention
from orchestration.privacy.verdict.notes import FurtherIdentifier, Notes, TellingValue
from orchestration.privacy.verdict.scanning import Hits
from orchestration.privacy.verdict.sought import Hit, as_sought
from orchestration.privacy.verdict.telling import describes_person, holds_names, telling_in

# Past this many, the rest count as hits.
_MOST_PEOPLE = 1000
_CLOSING_SIGNS = 2


class Namesakes:
    def __init__(
        self, tx: Transaction, data_map: DataMap, matcher: Matcher, request: UUID, notes: Notes
    ) -> None:
        self._tx, self._map, self._matcher, self._request = tx, data_map, matcher, request
        self._identifiers, self._values = notes.identifiers, notes.values
        self._known: dict[Row, set[Hit]] = {}
        self.in_doubt = set[Hit]()  # what another row of people has too
        self.shared_identifiers = set[FurtherIdentifier]()

    def without_theirs(self, hits: Hits) -> Hits:
        left, people = {}, self._people_of(hits)
        for mention, found in hits.items():
            for person in people.get((mention.table, mention.key), ()):
                found = found - self._own(person)
            if found:
                left[mention] = found
            entries = self._map.people_in(mention.table)
            naming = {Field.parse(name).column for e in entries for name in e.identifier_fields}
            # Such as Mary Ann Archer, whose name has Ann Archer in it.
            if mention.column in naming or (naming and holds_names(mention.column)):
                self.in_doubt |= {hit for hit in found if hit.of}
        common = {hit for hit in self.in_doubt if hit.sort == "part of a name"}
        for hit, rows in self._all_of_a_column(hits):
            self.in_doubt.add(hit)
            common |= set() if hit.sort == "number" else {hit}
            left |= {m: left[m] - {hit} for m in rows if m in left and (m.table, m.key) in people}
        return {mention: found - common for mention, found in left.items() if found - common}

    def _all_of_a_column(self, hits: Hits) -> Iterator[tuple[Hit, list[Mention]]]:
        """A number or a text that fills somebody else's personal column is theirs too."""
        places = defaultdict[tuple[str, str, Hit], set[str]](set)
        for mention, found in hits.items():
            for hit in (each for each in found if each.sort in ("number", "text", "quoted")):
                places[mention.table, mention.column, hit].add(mention.key)
        for (label, column, hit), keys in places.items():
            is_personal = any(column in each.personal for each in self._map.people_in(label))
            if is_personal and isinstance(hit.of, TellingValue):
                table, most = self._map.table(label), literal(hit.of.length + _CLOSING_SIGNS)
                is_all = compose("length({}) <= {}", Field(column).text, most)
                if filled := select_keys(
                    self._tx, table, table.row_key, table.row_key, keys, is_all
                ):
                    yield hit, [Mention(label, column, key) for key in filled]

    def _people_of(self, hits: Hits) -> dict[Row, set[Row]]:
        found = defaultdict[Row, set[Row]](set)
        rows = ((m.table, m.key) for m, each in hits.items() if m.key and any(h.of for h in each))
        for label, keys in by_label(row for row in rows if row[0] in self._map.of_people).items():
            for key, people in people_behind(self._tx, self._map, label, keys).items():
                found[label, key] |= people
            for key in keys if self._map.entries[label].is_person else ():
                found[label, key].add((label, key))
        return found

    def _own(self, person: Row) -> set[Hit]:
        """The sought values that another person shares, whose address shows them to be another."""
        if person not in self._known and len(self._known) < _MOST_PEOPLE:
            rows = by_label([person, *self._profiles(person)])
            telling = telling_in(self._tx, self._map, self._matcher.region, rows)
            theirs = as_sought(self._matcher, self._request, telling)
            known = {text for each in theirs.identifiers for text in each.fingerprints}
            known |= {each.fingerprint for each in theirs.values}
            common = [k for k in self._identifiers if not known.isdisjoint(k.fingerprints)]
            hits = {Hit(self._request, each) for each in common}
            hits |= {Hit(self._request, v) for v in self._values if v.fingerprint in known}
            has_address = any(each.kind == "email" for each in theirs.identifiers)
            is_another = has_address and all(each.kind != "email" for each in common)
            self._known[person] = hits if is_another else set()
            self.in_doubt |= hits
            self.shared_identifiers.update(common)
        return self._known.get(person, set())

    def _profiles(self, person: Row) -> Iterator[Row]:
        tx, data_map = self._tx, self._map
        for link in data_map.links:
            member = data_map.entries[link.member]
            if (
                link.owner == person[0]
                and not member.is_person
                and describes_person(tx, data_map, member)
            ):
                values = values_of(tx, data_map, link, [person[1]])
                yield from ((link.member, key) for key in members_with(tx, data_map, link, values))
