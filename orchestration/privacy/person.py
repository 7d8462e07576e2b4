"""Walks from a person's own rows to what is theirs, and not on to other people."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from uuid import UUID

from orchestration.data_map.archives.record import ArchiveRecord
from orchestration.data_map.links import Link
from orchestration.data_map.meanings import question_about, section_of
from orchestration.data_map.names import NameReader, Names
from orchestration.data_map.sharing import Sharing
from orchestration.data_map.walk import (
    Row,
    Rows,
    Walk,
    by_label,
    people_behind,
    values_of,
    walk_down,
)
from orchestration.database.problems import Problem
from orchestration.database.selecting import select_keys
from orchestration.privacy.traces import Traces


class Person:
    def __init__(
        self,
        archives: ArchiveRecord,
        traces: Traces,
        request: UUID,
        set_aside: Rows,
        vouched: Rows | None = None,
    ) -> None:
        """`vouched` are rows that somebody has found to be the person's, identifier or not."""
        self._tx, self._map, self._traces = archives.tx, archives.data_map, traces
        self._request, self._set_aside, self._vouched = request, set_aside, vouched or {}
        self._reader, self._names = NameReader(traces.settings, self._map), Names()
        self._sharing = Sharing(self._tx, traces.settings, self._map, archives.has_files_of)
        self._with_other_identifiers = set[str]()

    def confirm(self, matches: Mapping[str, set[str]]) -> Rows:
        """The rows that still have the identifier. Their other identifiers count too."""
        confirmed, matcher = defaultdict(set), self._traces.matcher
        for label, keys in matches.items():
            for key, names in self._reader.read(self._tx, label, keys).items():
                identities = (each for kind in names.values for each in names.of_kind(kind))
                if key in self._vouched.get(label, ()) or self._request in matcher.requests_of(
                    *identities
                ):
                    confirmed[label].add(key)
                    self._names.add(names)
        return confirmed

    def walk(self, starts: Mapping[str, set[str]], earlier: Walk | None = None) -> Walk:
        """What an `earlier` walk has found to be shared stays so."""
        take = partial(self._take, earlier.shared if earlier else {})
        return walk_down(self._tx, self._map, starts, earlier, take)

    def refusal(self, walk: Walk) -> str | None:
        """What the map would have to say before anybody could tell what this walk should take."""
        return "\n".join(map(str, self._questions(walk))) or None

    def _questions(self, walk: Walk) -> Iterator[Problem]:
        entries = self._map.entries
        # All keys of a table at once, since the answer for one would lead to the next.
        touched = {edge.member for edge in self._map.unstated if self._touches(walk, edge)}
        yield from (question_about(e, entries) for e in self._map.unstated if e.member in touched)
        for label in sorted({*self._with_other_identifiers, *self._under_other_people(walk)}):
            yield Problem(
                f"Rows of {label} have another identifier than the person they are linked to",
                f"under {section_of(entries[label])}, write same_person = true if that is a "
                "further one of theirs, or same_person = false if the whole row is then "
                "somebody else's. If only some columns are, move those to `people`",
            )

    def _under_other_people(self, walk: Walk) -> Iterator[str]:
        """The tables in which a row has this person's identifier, and is linked to another."""
        for label, keys in walk.rows.items():
            entry = self._map.entries[label]
            if not (keys and entry.is_person and entry.same_person is None):
                continue
            above = set[Row]().union(*people_behind(self._tx, self._map, label, keys).values())
            for owner, owners in by_label(row for row in above if row[0] != label).items():
                owners -= {*walk.rows.get(owner, ()), *self._set_aside.get(owner, ())}
                found = self._reader.read(self._tx, owner, owners).values()
                if any(names.values and not names.has_one_of(self._names) for names in found):
                    yield label

    def _take(self, shared: Rows, walk: Walk, link: Link, keys: set[str]) -> set[str]:
        label, entry = link.member, self._map.entries[link.member]
        keys = keys - self._set_aside.get(label, set())
        # A comment goes with the post that it is on, and yet is not its author's to read.
        if entry.goes_with_any_owner and (self._traces.erases or self._map.is_direct(link)):
            return keys
        keys -= shared.get(label, set())
        for key, names in self._reader.read(
            self._tx, label, keys if entry.is_person else ()
        ).items():
            if not names.is_of(self._names, entry):
                keys.discard(key)
                may_be_theirs = link.owner != label and not names.has_one_of(self._names)
                if may_be_theirs and entry.same_person is None:
                    self._with_other_identifiers.add(label)
        return keys - self._sharing.with_others(walk, label, keys, shared)

    def _touches(self, walk: Walk, edge: Link) -> bool:
        """Whether one of the person's rows is at either end of this key. An archived one may be."""
        if self._sharing.is_archived(edge.member):
            return True
        tx, table, end = self._tx, self._map.table(edge.member), edge.member_key
        if select_keys(tx, table, end, table.row_key, walk.rows.get(edge.member, ())):
            return True
        values = values_of(tx, self._map, edge, walk.rows.get(edge.owner, ()))
        return bool(select_keys(tx, table, end, end, values))
