"""What an erasure learns of a person's rows, by which it knows theirs in an archive.

All of it is kept as fingerprints with the request, since the rows themselves are about to go.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from uuid import UUID

from orchestration.audit.masking import spellings
from orchestration.data_map.archives.owners import OwnerCodec, row_name
from orchestration.data_map.archives.record import Archives
from orchestration.data_map.archives.traits import TraitReader, Traits
from orchestration.data_map.links import Link
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import Rows, pairs, values_of_others
from orchestration.database import Queries, Transaction
from orchestration.privacy.fingerprints import Matcher, Period
from orchestration.privacy.identifiers import Identifier
from orchestration.settings import Settings

SQL = Queries(__file__)
FOR_EVER = datetime.max.replace(tzinfo=UTC)


def links_to_unowned(archives: Archives) -> list[Link]:
    """Today's links into tables with archived rows that do not say whose they are."""
    data_map = archives.data_map
    reached = {entry.label for entry in data_map.of_people}
    return [
        link
        for link in data_map.links
        if link.owner in reached
        and link.member in archives.with_unowned_rows
        and not (link.from_rule and data_map.entries[link.member].identifiers)
    ]


class Traces:
    def __init__(self, settings: Settings, matcher: Matcher) -> None:
        self.settings, self.matcher, self.codec = settings, matcher, OwnerCodec(settings)
        self.learnt = defaultdict[UUID, list[str]](list)  # and not yet stored
        self._newer = defaultdict[UUID, set[str]](set)
        self._deletions = defaultdict[str, set[datetime]](set)

    def learn_identifier(self, request: UUID, identifier: Identifier, until: datetime) -> None:
        """Whatever was archived with this identifier up to that time is the person's."""
        identities = identifier.identities(Pseudonyms(self.settings))
        self._learn(request, self.codec.under_all_keys(identities), Period(until))

    def learn_live_rows(self, archives: Archives, request: UUID, rows: Rows, now: datetime) -> None:
        tx, links = archives.tx, links_to_unowned(archives)
        for label, keys in rows.items():
            entry, below = archives.data_map.entries[label], [k for k in links if k.owner == label]
            if not (keys and (entry.identifiers or below)):
                continue
            found = TraitReader.of_table(tx, self.settings, entry).read(tx, keys)
            for traits in found.values() if entry.identifiers else ():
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
        self._learn(request, owner.rows, Period.of_row(traits, until))
        self._learn(request, owner.marks, None)

    def learn_link(
        self, request: UUID, link: Link, value: str, owner: Traits, until: datetime
    ) -> None:
        self._learn(request, self.of_link(link, value), Period.of_row(owner, until))

    def learn_former_link(self, request: UUID, link: Link, value: str) -> None:
        """Rows that were archived after their owner may still be the person's."""
        self._learn(request, self.of_link(link, value), Period(FOR_EVER))

    def learn_outliving(self, request: UUID, link: Link, value: str, archived_at: datetime) -> None:
        """Live rows with this value in their link belong to a row that was archived then."""
        self._learn(request, self._of_outliving(link), None)
        self._learn(request, self._of_outliving(link, value), Period(archived_at))

    def learn_decision(self, request: UUID, label: str, keys: list[str], now: datetime) -> None:
        """A person has said that these undecided rows are to be erased."""
        self._learn(request, self._of_decisions(label, keys), Period(now))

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

    def is_decided(self, request: UUID, label: str, key: str, time: datetime) -> bool:
        decisions = self._of_decisions(label, spellings(self.settings, [key]))
        return any(time <= each.until for each in self.matcher.periods_of(decisions)[request])

    def was_deleted(self, rows: frozenset[str], since: datetime, before: datetime) -> bool:
        return any(since <= time < before for row in rows for time in self._deletions.get(row, ()))

    def _of_outliving(self, link: Link, *value: str) -> frozenset[str]:
        name = " ".join([link.member, link.member_key.text.as_string(), *value])
        return self.codec.under_all_keys([f"outliving:{name}"])

    def _of_decisions(self, label: str, keys: list[str]) -> frozenset[str]:
        return self.codec.under_all_keys([f"decided:{label} {key}" for key in keys])

    def _learn(self, request: UUID, fingerprints: Collection[str], period: Period | None) -> None:
        if more := self.matcher.learn_short(request, fingerprints, period):
            self.learnt[request] += more
