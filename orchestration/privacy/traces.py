"""What an erasure learns of a person's rows, by which it knows theirs in an archive.

All of it is kept as fingerprints with the request, since the rows themselves are about to go.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Literal
from uuid import UUID

from orchestration.audit.masking import spellings
from orchestration.data_map.archives.owners import Owner, OwnerCodec, row_name
from orchestration.data_map.archives.record import ArchiveRecord
from orchestration.data_map.archives.traits import TraitReader, Traits
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.links import Link
from orchestration.data_map.names import Names
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import Row, Rows, values_of_others, values_of_these_alone
from orchestration.database import Queries, Transaction
from orchestration.database.selecting import pairs
from orchestration.privacy.fingerprints import Matcher, Validity, fingerprints_of
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.verdict.notes import FurtherIdentifier
from orchestration.settings import Settings

SQL = Queries(__file__)
FOR_EVER = datetime.max.replace(tzinfo=UTC)

# By kind, what a row is compared by with others that have the same identifier.
Signature = frozenset[tuple[str, frozenset[str]]]
Signatures = defaultdict[Signature, set[Row]]
Fact = Literal["needs a choice", "narrowed", "takes all", "archives disagree"]
CandidateChoice = Literal["chosen", "set aside"]


def links_to_unowned(archives: ArchiveRecord) -> list[Link]:
    """Today's links into tables with archived rows that do not say whose they are."""
    data_map = archives.data_map
    return [link for link in owning_links(data_map) if link.member in archives.with_unowned_rows]


def owning_links(data_map: DataMap) -> list[Link]:
    """All but those of a lead's contacts, who are the lead only if their address says so."""
    contacts = {k for k, entry in data_map.entries.items() if entry.part_of and entry.is_person}
    return [link for link in data_map.links_to_people if link.member not in contacts]


def references(data_map: DataMap) -> list[Link]:
    """The edges along which a row points at a person's without being theirs, for all one knows."""
    people = data_map.of_people
    return [
        edge
        for edge in data_map.edges
        if edge.owner in people and not (edge.foreign_key and edge.foreign_key.is_temporal)
        if edge.clears
        or data_map.leads_outside(edge)
        or (edge.meaning == "refers_to" and people[edge.owner].is_person)
    ]


def differing_kinds(one: Signature, others: Collection[Signature]) -> list[str]:
    def differs(kind: str, values: frozenset[str]) -> bool:
        return any(k == kind and values.isdisjoint(v) for other in others for k, v in other)

    return sorted(kind for kind, values in one if differs(kind, values))


def may_be_a_household(in_one_table: Sequence[Signature]) -> bool:
    """Rows that share a phone are one person's only if another identifier says so."""
    kinds = {frozenset(kind for kind, _ in signature) for signature in in_one_table}
    return len(in_one_table) > 1 and (len(kinds) > 1 or len(in_one_table[0]) == 1)


class Traces:
    def __init__(self, settings: Settings, matcher: Matcher, *, erases: bool = True) -> None:
        self.settings, self.matcher, self.codec = settings, matcher, OwnerCodec(settings)
        self.erases = erases  # otherwise it hands over
        self.signatures = defaultdict[UUID, Signatures](lambda: defaultdict(set))
        self.learnt = defaultdict[UUID, list[str]](list)  # and not yet stored
        self._newer = defaultdict[UUID, set[str]](set)
        self._deletions = defaultdict[str, set[datetime]](set)

    def learn_identifier(self, request: UUID, identifier: Identifier, until: datetime) -> None:
        """Whatever was archived with this identifier up to that time is the person's."""
        identities = identifier.identities(Pseudonyms(self.settings))
        self._learn(request, self.codec.under_all_keys(identities), Validity(until))

    def learn_live_rows(
        self, archives: ArchiveRecord, request: UUID, rows: Rows, now: datetime
    ) -> None:
        tx, links = archives.tx, links_to_unowned(archives)
        self._learn_references(archives, request, rows, now)
        for label, keys in rows.items():
            entry, below = archives.data_map.entries[label], [k for k in links if k.owner == label]
            if not (keys and (entry.is_person or entry.identifiers or below)):
                continue
            found = TraitReader.of_table(tx, self.settings, entry).read(tx, keys)
            for traits in found.values() if entry.is_person or entry.identifiers else ():
                self.learn_row(request, archives.labels_of(label), traits, now)
            for link in below:
                ends = pairs(tx, entry.table, link.owner_key, entry.table.row_key, found)
                used = {value for values in ends.values() for value in values}
                shared = values_of_others(tx, archives.data_map, link, used, keys)
                for key, values in ends.items():
                    for value in values - shared:
                        self.learn_link(request, link, value, found[key], now)

    def learn_row(
        self, request: UUID, labels: Collection[str], traits: Traits, until: datetime
    ) -> None:
        owner = self.codec.owner(labels, traits)
        self._learn(request, owner.rows, Validity.of_row(traits, until))
        self._learn(request, owner.marks, None)

    def learn_link(
        self, request: UUID, link: Link, value: str, owner: Traits, until: datetime
    ) -> None:
        self._learn(request, self.of_link(link, value), Validity.of_row(owner, until))

    def learn_former_link(self, request: UUID, link: Link, value: str) -> None:
        """Rows that were archived after their owner may still be the person's."""
        self._learn(request, self.of_link(link, value), Validity(FOR_EVER))

    def learn_outliving(self, request: UUID, link: Link, value: str, archived_at: datetime) -> None:
        """Live rows with this value in their link belong to a row that was archived then."""
        self._learn(request, self._of_outliving(link), None)
        self._learn(request, self._of_outliving(link, value), Validity(archived_at))

    def learn_decision(self, request: UUID, label: str, keys: list[str], now: datetime) -> None:
        """A person has said that these undecided rows are to be erased."""
        self._learn(request, self._of_decisions(label, keys), Validity(now))

    def learn_owner(self, request: UUID, owner: Owner, until: datetime) -> None:
        """An archived row with a further identifier of the person belonged to this one."""
        self._learn(request, owner.rows, Validity(until))
        self._learn(request, owner.marks, None)

    def note(self, request: UUID, fact: Fact) -> None:
        self._learn(request, self.codec.under_all_keys([fact]), None)

    def note_row(self, request: UUID, verdict: CandidateChoice, row: Row) -> None:
        self._learn(request, self._of_verdict(verdict, self.of_row(row)), None)

    def note_sharing(self, request: UUID, identifiers: Collection[FurtherIdentifier]) -> None:
        """Somebody else has these too, whose rows the person's next request must not take."""
        for each in identifiers:
            self._learn(request, self._of_sharing(each.fingerprints), None)

    def was_shared(self, tx: Transaction, wanted: Identifier) -> bool:
        """Whether a person who has been erased shared this identifier with somebody else."""
        sought = self._of_sharing(fingerprints_of(self.settings, wanted))
        return bool(tx.value(SQL.has_fingerprint, fingerprints=[*sought]))

    def note_newer(self, request: UUID, labels: Collection[str], key: str) -> None:
        """A row that the person has given since the request, or may have."""
        self._newer[request] |= self.codec.under_all_keys([row_name(k, key) for k in labels])

    def note_deletion(self, fingerprints: Collection[str], time: datetime) -> None:
        """A rule deleted this row for good, so any later row with its key is another."""
        for each in fingerprints if self.matcher.periods_of(fingerprints) else ():
            self._deletions[each].add(time)

    def store(self, tx: Transaction) -> None:
        while self.learnt:
            request, more = self.learnt.popitem()
            tx.run(SQL.add_fingerprints, id=request, more=more)

    def knows(self, request: UUID, *facts: Fact) -> bool:
        """Any of them."""
        return request in self.matcher.periods_of(self.codec.under_all_keys(facts))

    def says(self, request: UUID, verdict: CandidateChoice, row: Collection[str]) -> bool:
        """`row` are the fingerprints of its table and key."""
        return request in self.matcher.periods_of(self._of_verdict(verdict, row))

    def signature(self, request: UUID, names: Names) -> Signature:
        """Of the kind that was asked for, only a row's first value counts as its own."""
        found = {kind: names.of_kind(kind) for kind, values in names.values.items() if values}
        asked = self.kind_of(request)
        if first := names.foremost(asked):
            found[asked] = (
                frozenset([asked]) if request in self.matcher.requests_of(*first) else first
            )
        return frozenset(found.items())

    def kind_of(self, request: UUID) -> str:
        return next(e.identifier_kind for e in self.matcher.erasures if e.id == request)

    def of_row(self, row: Row) -> frozenset[str]:
        return self.codec.under_all_keys([row_name(*row)])

    def of_link(self, link: Link, value: str) -> frozenset[str]:
        end = link.owner_key.text.as_string()
        return self.codec.under_all_keys([f"link:{link.owner} {end} {value}"])

    def has_outliving(self, request: UUID, link: Link) -> bool:
        return request in self.matcher.periods_of(self._of_outliving(link))

    def times_of_outliving(self, request: UUID, link: Link, value: str) -> list[datetime]:
        periods = self.matcher.periods_of(self._of_outliving(link, value))
        return [each.until for each in periods.get(request, ())]

    def is_newer(self, request: UUID, rows: frozenset[str]) -> bool:
        return not rows.isdisjoint(self._newer[request])

    def may_name_another(self, request: UUID) -> bool:
        """Whether a text with the identifier may be about somebody else, or be new."""
        return bool(self._newer[request]) or self.is_contested(request)

    def is_contested(self, request: UUID) -> bool:
        """Whether the identifier alone does not show a row to be the person's."""
        return self.knows(request, "narrowed", "archives disagree") and not self.knows(
            request, "takes all"
        )

    def referred_to(self, edge: Link, value: str, time: datetime) -> list[UUID]:
        """The requests whose person this value means, in a row that was archived at that time."""
        found = self.matcher.periods_of(self._of_reference(edge, value))
        return [request for request in found if any(time <= p.until for p in found[request])]

    def is_decided(self, request: UUID, label: str, key: str, time: datetime) -> bool:
        decisions = self._of_decisions(label, spellings(self.settings, [key]))
        return any(time <= each.until for each in self.matcher.periods_of(decisions)[request])

    def was_deleted(self, rows: frozenset[str], since: datetime, before: datetime) -> bool:
        return any(since <= time < before for row in rows for time in self._deletions.get(row, ()))

    def _learn_references(
        self, archives: ArchiveRecord, request: UUID, rows: Rows, now: datetime
    ) -> None:
        tx, data_map = archives.tx, archives.data_map
        for edge in (e for e in references(data_map) if archives.has_files_of(e.member)):
            for value in values_of_these_alone(tx, data_map, edge, rows.get(edge.owner, ())):
                self._learn(request, self._of_reference(edge, value), Validity(now))

    def _of_sharing(self, identifiers: Collection[str]) -> frozenset[str]:
        return self.codec.under_all_keys([f"shared:{each}" for each in identifiers])

    def _of_reference(self, edge: Link, value: str) -> frozenset[str]:
        return self.codec.under_all_keys([f"cleared:{each}" for each in self.of_link(edge, value)])

    def _of_outliving(self, link: Link, *value: str) -> frozenset[str]:
        name = " ".join([link.member, link.member_key.text.as_string(), *value])
        return self.codec.under_all_keys([f"outliving:{name}"])

    def _of_verdict(self, verdict: CandidateChoice, row: Collection[str]) -> frozenset[str]:
        return self.codec.under_all_keys([f"{verdict}:{each}" for each in row])

    def _of_decisions(self, label: str, keys: list[str]) -> frozenset[str]:
        return self.codec.under_all_keys([f"decided:{label} {key}" for key in keys])

    def _learn(self, request: UUID, fingerprints: Collection[str], period: Validity | None) -> None:
        if more := self.matcher.learn_short(request, fingerprints, period):
            self.learnt[request] += more
