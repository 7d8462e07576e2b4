"""Decides whose an archived row is. A key alone decides nothing, because keys get reused."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from enum import IntEnum
from functools import cache
from uuid import UUID

from orchestration.data_map.archives.as_table import UNREADABLE, values_in
from orchestration.data_map.archives.files import KEY, PEOPLE, ArchivedRow
from orchestration.data_map.archives.folders import BadFileError
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.owners import (
    Owner,
    each_owner,
    is_erased,
    row_name,
    with_a_share,
)
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.traits import TraitReader, Traits
from orchestration.data_map.identities import identifiers_in, identities_of
from orchestration.data_map.links import Link
from orchestration.data_map.names import NameReader, Names
from orchestration.data_map.pseudonyms import ERASED
from orchestration.data_map.walk import links_above
from orchestration.database.keys import Key
from orchestration.privacy.fingerprints import Validity
from orchestration.privacy.other_people import OtherPeople
from orchestration.privacy.traces import (
    Traces,
    differing_kinds,
    links_to_unowned,
    may_be_a_household,
    owning_links,
)


class Claim(IntEnum):
    """What a row is to a request, weakest first."""

    NEWER = 1  # the person has come back since, or it is another with the same identifier
    AFTERWARDS = 2  # the row was archived after the erasure had dealt with it
    UNDECIDED = 3
    THEIRS = 4


Claims = dict[UUID, Claim]


def claimed(claims: Claims) -> set[UUID]:
    """The requests whose person the row belongs to alone, or may."""
    return {request for request, claim in claims.items() if claim >= Claim.UNDECIDED}


class Claimant:
    """Judges archived rows for all of a matcher's requests at once."""

    def __init__(self, reader: Reader, traces: Traces, others: OtherPeople | None = None) -> None:
        self._reader, self._archives, self._map = reader, reader.archives, reader.archives.data_map
        self._traces, self._matcher, self._codec = traces, traces.matcher, traces.codec
        self._links = links_to_unowned(self._archives)
        self._hints = re.compile("|".join(self._matcher.patterns(self._matcher.kinds)), re.I | re.S)
        self._requested_at = {each.id: each.requested_at for each in self._matcher.erasures}
        self._others = others or OtherPeople(self._archives.tx, self._map, traces)
        self._trait_readers: dict[str, TraitReader] = {}
        people = (entry.label for entry in self._map.entries.values() if entry.is_person)
        self._people = {name for label in people for name in self._archives.labels_of(label)}
        self._people |= {t.layout.written.label for t in self._archives.tables if t.entry.is_person}

    def learn(self) -> None:
        """A person's archived rows lead to further ones. The order of the files must not matter."""
        owners = {link.owner for link in self._links}
        self.compare_people()
        self._repeat(self._learn_people, lambda t: bool(t.entry.identifiers or t.entry.is_person))
        if owners:
            self._repeat(self._learn_links, lambda table: table.label in owners)

    def compare_people(self) -> None:
        """Nobody chooses among archived rows, so where they disagree, they are undecided."""
        self._reader.visit(self._compare_people, lambda table: table.entry.is_person)

    def claims_on(self, file: OpenFile) -> list[Claims]:
        """The claims on each row of the file, in the rows' order."""
        time, table, traces = file.written_at, file.table, self._traces
        texts = {row[PEOPLE] for row in file.rows}
        noted = {text: self.by_owners(file, text) for text in texts}
        by_link = {
            place: row
            for place, row in enumerate(file.rows)
            if (noted[row[PEOPLE]] is None or table.is_relinked)
            and (table.entry.same_person or not any(identifiers_in(table.entry, row)))
        }
        linked = dict(zip(by_link, self._by_links(file, [*by_link.values()]), strict=True))
        claims = []
        for place, row in enumerate(file.rows):
            by_note, by_links = noted[row[PEOPLE]] or {}, linked.get(place, {})
            if table.is_relinked and not is_erased(row[PEOPLE]):
                by_note = _doubted(by_note, unless=by_links)
            each = _strongest(by_note, by_links, self._by_own_values(file, row))
            for request in [k for k, claim in each.items() if claim == Claim.UNDECIDED]:
                if traces.is_decided(request, table.label, str(row[KEY]), time):
                    each[request] = Claim.THEIRS
            claims.append(each)
        return claims

    def by_owners(self, file: OpenFile, text: str | None) -> Claims | None:
        """None if the row names no owner. No row names the owners of its further people."""
        owners = [] if file.table.entry.person else self._owners_in(file, text)
        if not self._map.goes_with_any_owner(file.table.label):
            owners = with_a_share(owners)
        each = [self._on(owner, file.written_at) for owner in owners]
        return self._jointly(file.table, each) if owners else None

    def may_have_several_owners(self, table: ArchivedTable) -> bool:
        links = links_above(self._map, table.label)
        members = [link.member for link in links]
        return len({*members}) < len(members) or any(link.owner_points for link in links)

    def shares_in(self, file: OpenFile) -> list[set[UUID]]:
        """For each row, the requests whose person shares it with somebody else."""

        @cache
        def sharing(text: str | None) -> set[UUID]:
            each = (self.by_owners(file, owner) or {} for owner in each_owner(text))
            theirs = {k for claims in each for k, claim in claims.items() if claim == Claim.THEIRS}
            return theirs - claimed(self.by_owners(file, text) or {})

        may_share = self.may_have_several_owners(file.table)
        return [sharing(row[PEOPLE]) if may_share else set() for row in file.rows]

    def _owners_in(self, file: OpenFile, text: str | None) -> list[Owner]:
        # Release 0.2 named a row with identifiers as its own owner, which says nothing.
        return self._codec.decode(text, self._people - {file.table.layout.written.label})

    def _jointly(self, table: ArchivedTable, each: Sequence[Claims]) -> Claims:
        """From the claims on each of a row's owners, those on the row."""
        if not self._map.goes_with_any_owner(table.label):
            return _in_common(each)
        links = (link for link in self._map.links_to_people if link.member == table.label)
        if self._traces.erases or all(map(self._map.is_direct, links)):
            return _strongest(*each)
        return _doubted(_strongest(*each), unless=_in_common(each))

    def _compare_people(self, file: OpenFile) -> None:
        entry, reader = file.table.entry, NameReader(self._traces.settings, self._map)
        for row in file.rows:
            requests = self._matcher.periods_of(self._wanted(identifiers_in(entry, row)))
            if requests or self._others.are_possible:
                names = reader.of_row(entry, row)
                differing = [k for k in requests if self._disagrees(k, file, row, names)]
                for request in (*differing, *self._others.listing(names)):
                    self._traces.note(request, "archives disagree")

    def _disagrees(self, request: UUID, file: OpenFile, row: ArchivedRow, names: Names) -> bool:
        """With the rows, live or archived, that had the identifier before it."""
        signature, known = self._traces.signature(request, names), self._traces.signatures[request]
        label, key = file.table.label, str(row[KEY])
        beside = [s for s in known if any(k == label and other != key for k, other in known[s])]
        is_by_phone = self._traces.kind_of(request) == "phone" and not self._owners_in(
            file, row[PEOPLE]
        )
        differs = differing_kinds(signature, known) or self._others.are_named_in(request, names)
        known[signature].add((label, key))
        return bool(differs) or (is_by_phone and may_be_a_household([signature, *beside]))

    def _repeat(
        self, learn: Callable[[OpenFile], None], wanted: Callable[[ArchivedTable], bool]
    ) -> None:
        """Until a round through the files teaches nothing new."""
        known = None
        while known != self._matcher.size:
            known = self._matcher.size
            self._reader.visit(learn, wanted)

    def _learn_people(self, file: OpenFile) -> None:
        labels = self._archives.labels_of(file.table.label)
        for row in file.rows if file.stored.is_recorded and not file.stored.restored else ():
            self._traces.note_deletion(self._names_of(labels, row), file.written_at)
        for row, claims in zip(file.rows, self.claims_on(file), strict=True):
            for request, claim in claims.items():
                if claim == Claim.THEIRS:
                    self._traces.learn_row(request, labels, self._last(file, row), file.written_at)
                    further = file.table.entry.same_person
                    for owner in self._owners_in(file, row[PEOPLE]) if further else ():
                        self._traces.learn_owner(request, owner, file.written_at)
                elif claim == Claim.NEWER:
                    self._traces.note_newer(request, labels, str(row[KEY]))

    def _note_deleted_owners(self, file: OpenFile) -> None:
        if file.stored.is_recorded and not file.stored.restored:
            for link in (link for link in self._links if link.owner == file.table.label):
                for value in filter(None, self._values(file, file.rows, link.owner_key)):
                    self._traces.note_deletion(self._traces.of_link(link, value), file.written_at)

    def _learn_links(self, file: OpenFile) -> None:
        self._note_deleted_owners(file)
        theirs = [
            (row, request)
            for row, claims in zip(file.rows, self.claims_on(file), strict=True)
            for request, claim in claims.items()
            if claim == Claim.THEIRS
        ]
        for link in (link for link in self._links if theirs and link.owner == file.table.label):
            values = self._values(file, [row for row, _ in theirs], link.owner_key)
            for (row, request), value in zip(theirs, values, strict=True):
                if value:
                    traits = self._last(file, row)
                    self._traces.learn_link(request, link, value, traits, file.written_at)
                    self._traces.learn_former_link(request, link, value)

    def _by_own_values(self, file: OpenFile, row: ArchivedRow) -> Claims:
        table, time, claims = file.table, file.written_at, dict[UUID, Claim]()
        today = self._map.entries.get(table.label)
        if table.unknown and (not table.exists or (today and today.identifiers)):
            values = [
                (kind, row.get(name)) for kind in self._matcher.kinds for name in table.unknown
            ]
            claims = dict.fromkeys(self._matcher.periods_of(self._wanted(values)), Claim.UNDECIDED)
        if not (table.entry.identifiers or table.entry.is_person):
            return claims
        reader, labels = self._traits(table), self._archives.labels_of(table.label)
        # Release 0.2 left an address that was the key in its placeholders.
        remains = [("email", str(row[KEY]))] if f"{ERASED}{row[KEY]}" in row.values() else []
        named = self._wanted([*identifiers_in(table.entry, row), *remains])
        if not self._matcher.periods_of(named | self._names_of(labels, row)):
            return claims
        traits = reader.of(row)
        own = self._on(replace(self._codec.owner(labels, traits), identities=named), time)
        for request, claim in own.items():
            is_new = traits.since_is_stated and not traits.is_as_old_as(self._requested_at[request])
            own[request] = Claim.NEWER if claim == Claim.UNDECIDED and is_new else claim
        return _strongest(claims, own)

    def _by_links(self, file: OpenFile, rows: Sequence[ArchivedRow]) -> list[Claims]:
        """For rows that were archived before the map said, as it does today, whose they are."""
        table = file.table
        links = [link for link in owning_links(self._map) if link.member == table.label]
        by_row: list[list[Claims]] = [[] for _ in rows]
        for link in links if rows else ():
            values = self._values(file, rows, link.member_key)
            if table.unknown and not all(map(table.name_in_file, link.columns)):
                raise _unfit(table)
            if any(values) and link not in self._links:
                raise BadFileError(
                    f"{file.stored.folder} has a file {file.stored.name.path} that is not on "
                    "record, and does not say whose its rows are; remove it if you can spare it"
                )
            for each, value in zip(by_row, values, strict=True):
                each += [self._along(link, value, file.written_at)] if value else []
        return [self._jointly(table, each) for each in by_row]

    def _along(self, link: Link, value: str, time: datetime) -> Claims:
        claims = self._on(Owner(self._traces.of_link(link, value)), time)
        # Anybody may have pointed at an owned row too, and the archive cannot say who did.
        return dict.fromkeys(claims, Claim.UNDECIDED) if link.owner_points else claims

    def _on(self, owner: Owner, time: datetime) -> Claims:
        """The claims on what belonged to this owner, and was archived at that time."""
        if owner.erased_by:
            return {owner.erased_by: Claim.THEIRS} if owner.erased_by in self._requested_at else {}
        named, keyed = map(self._matcher.periods_of, (owner.identities, owner.rows))
        marked, claims = self._matcher.periods_of(owner.marks) if keyed else {}, {}
        traces = self._traces
        for request in {*named, *keyed}:
            is_contested = traces.is_contested(request)
            if is_contested and traces.says(request, "set aside", owner.rows):
                claims[request] = Claim.NEWER
                continue
            periods = [each for each in keyed.get(request, ()) if time <= each.until]
            was_named = any(time <= each.until for each in named.get(request, ()))
            if was_named and (not is_contested or traces.says(request, "chosen", owner.rows)):
                claims[request] = Claim.THEIRS
            elif request in marked and periods:
                is_too_new = all(p.since_is_stated and p.since and p.since > time for p in periods)
                claims[request] = Claim.UNDECIDED if is_too_new else Claim.THEIRS
            elif request in named:
                is_newer = self._traces.is_newer(request, owner.rows)
                claims[request] = Claim.NEWER if is_newer else Claim.UNDECIDED
            elif request in marked:
                claims[request] = Claim.AFTERWARDS
            elif by_age := [*filter(None, (self._by_age(owner, time, p) for p in periods))]:
                claims[request] = max(by_age)
        return claims

    def _by_age(self, owner: Owner, time: datetime, period: Validity) -> Claim | None:
        """The owner had the key of one of the person's rows, and nothing else in common with it."""
        is_old_enough = period.since is not None and period.since <= time
        if self._traces.was_deleted(owner.rows, time, period.until):
            return None
        if period.since_is_stated:
            return Claim.THEIRS if is_old_enough else None
        return Claim.THEIRS if is_old_enough and not owner.marks else Claim.UNDECIDED

    def _wanted(self, values: Iterable[tuple[str, str | None]]) -> frozenset[str]:
        """The fingerprints of those values that could be a requested identifier."""
        return self._codec.under_all_keys(
            [
                identity
                for kind, value in values
                if value and kind in self._matcher.kinds and self._hints.search(value)
                for identity in identities_of(value, kind, self._matcher.region)
            ]
        )

    def _names_of(self, labels: Iterable[str], row: ArchivedRow) -> frozenset[str]:
        return self._codec.under_all_keys([row_name(label, str(row[KEY])) for label in labels])

    def _last(self, file: OpenFile, row: ArchivedRow) -> Traits:
        """If nothing else is known, the row had its key at least when it was archived."""
        traits = self._traits(file.table).of(row)
        return replace(traits, since=min(traits.since or file.written_at, file.written_at))

    def _values(self, file: OpenFile, rows: Sequence[ArchivedRow], key: Key) -> list[str | None]:
        try:
            return values_in(self._archives.tx, file.table, rows, key)
        except UNREADABLE:
            raise _unfit(file.table) from None

    def _traits(self, table: ArchivedTable) -> TraitReader:
        if (name := f"{table.layout.id} {table.label}") not in self._trait_readers:
            reader = TraitReader.of_archive(self._archives.tx, self._traces.settings, table)
            self._trait_readers[name] = reader
        return self._trait_readers[name]


def _strongest(*each: Claims) -> Claims:
    requests = {request for claims in each for request in claims}
    return {k: max(claims[k] for claims in each if k in claims) for k in requests}


def _doubted(claims: Claims, unless: Claims) -> Claims:
    return {k: claim if k in unless else min(claim, Claim.UNDECIDED) for k, claim in claims.items()}


def _in_common(each: Sequence[Claims]) -> Claims:
    """A row that is also somebody else's is nobody's alone."""
    requests = set[UUID].intersection(*map(set, each)) if each else set()
    return {request: min(claims[request] for claims in each) for request in requests}


def _unfit(table: ArchivedTable) -> BadFileError:
    return BadFileError(
        f"archived rows of {table.label} no longer fit the columns of its link, so nobody can "
        "tell whose they are; see `upkeep archive rename`"
    )
