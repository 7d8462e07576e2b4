"""Finds out whether an identifier stands for several people, and keeps the officer's choice."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from orchestration.audit.masking import spellings
from orchestration.common.errors import UsageError
from orchestration.common.wording import listed
from orchestration.data_map.archives.reading import Reader
from orchestration.data_map.archives.record import ArchiveRecord
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.names import NameReader
from orchestration.data_map.walk import Row, below, by_label, people_behind
from orchestration.database import Transaction
from orchestration.database.keys import meant_by
from orchestration.privacy.claims import Claimant
from orchestration.privacy.erasure_records import erasures_about
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.other_people import OtherPeople
from orchestration.privacy.people import Match, as_rows
from orchestration.privacy.receipts import MOST_KEYS, Line, lines_of
from orchestration.privacy.traces import (
    CandidateChoice,
    Signature,
    Traces,
    differing_kinds,
    may_be_a_household,
)

ALL, NONE = "all", "none"
SET_ASIDE = "has the identifier too, and was not chosen"
_ARCHIVED_TOO = ", and an archived row may be another person's"
_OF_SEVERAL = "also has an identifier that is another row's own"


@dataclass
class Sorted:
    theirs: list[Match] = field(default_factory=list)
    set_aside: list[Match] = field(default_factory=list)
    unknown: list[Match] = field(default_factory=list)  # not among the rows on offer
    in_question: list[Match] = field(default_factory=list)  # somebody has yet to choose
    candidates: list[Line] = field(default_factory=list)  # the first of those, as they are shown

    @property
    def question(self) -> str | None:
        if not self.candidates:
            return None
        names = listed([line.as_choice for line in self.candidates], 10)
        return (
            f"This identifier may be that of several people. It is in {names}. Fix: ask again with "
            "--only TABLE:KEY for each row that is meant, or with --all"
            + ". `upkeep lookup` shows the keys behind the masks"
            * ("masked:" in names)
        )


class Candidates:
    def __init__(self, tx: Transaction, data_map: DataMap, traces: Traces, request: UUID) -> None:
        self._tx, self._map, self._traces, self._request = tx, data_map, traces, request
        self._settings, self._others = traces.settings, OtherPeople(tx, data_map, traces)
        self._of_several = set[Row]()  # rows that have somebody else's identifier too

    def choose(
        self,
        archives: ArchiveRecord,
        wanted: Identifier,
        matches: Sequence[Match],
        only: Sequence[str],
    ) -> None:
        """For a new request."""
        traces, request, rows = self._traces, self._request, _rows(matches)
        if len(only) > 1 and {ALL, NONE} & {*only}:
            raise UsageError(f"choose some rows, or {ALL}, or {NONE}, and not two of these")
        if ALL in only:
            traces.note(request, "takes all")
        elif only:
            named = {self._row_named(typed, rows) for typed in only if typed != NONE}
            chosen = below(self._going_with(self._signatures(matches)), named)
            traces.note(request, "narrowed")
            for row in rows:
                traces.note_row(request, "chosen" if row in chosen else "set aside", row)
        elif traces.was_shared(self._tx, wanted):
            if rows:
                traces.note(request, "needs a choice")
            if archives.tables:
                traces.note(request, "archives disagree")
        elif rows and (self._was_set_aside(wanted, rows) or self._differ_from(archives, matches)):
            traces.note(request, "needs a choice")

    def set_aside(self, matches: Sequence[Match]) -> set[Match]:
        return {match for match in matches if self._says("set aside", match)}

    def sort(self, matches: Sequence[Match]) -> Sorted:
        traces, request = self._traces, self._request
        if traces.knows(request, "narrowed"):
            chosen, aside = {m for m in matches if self._says("chosen", m)}, self.set_aside(matches)
            return Sorted([*chosen], [*aside], [*{*matches} - chosen - aside])
        if traces.knows(request, "takes all"):
            return Sorted([*matches])
        signatures = self._signatures([match for match in matches if match.has_identifier])
        distinct = {*signatures.values()}
        differing = {each: differing_kinds(each, distinct) for each in distinct}
        is_in_doubt = (
            any(differing.values())
            or not self._of_several.isdisjoint(signatures)
            or any(match.is_doubtful for match in matches)
            or self._may_be_a_household(signatures)
        )
        if not (signatures and (is_in_doubt or traces.knows(request, "needs a choice"))):
            return Sorted([*matches])
        # Once the others have gone, the one that is left must not be taken for the person.
        traces.note(request, "needs a choice")
        result, alike = Sorted(in_question=[*matches]), "has the identifier"
        alike += _ARCHIVED_TOO * traces.knows(request, "archives disagree")
        following = {row for rows in self._going_with(signatures).values() for row in rows}
        for label, key in [row for row in signatures if row not in following][:MOST_KEYS]:
            kinds = differing[signatures[label, key]]
            note = f"differs in {listed(kinds)}" if kinds else alike
            note = _OF_SEVERAL if (label, key) in self._of_several else note
            result.candidates += lines_of(
                self._tx, self._settings, self._map.entries[label], [key], note
            )
        return result

    def _was_set_aside(self, wanted: Identifier, rows: Sequence[Row]) -> bool:
        """Whether an earlier erasure has left one of these, as somebody else's."""
        erasures = erasures_about(self._tx, self._settings, wanted)
        earlier = Traces(self._settings, Matcher(self._settings, erasures))
        return any(
            earlier.says(e.id, "set aside", earlier.of_row(r)) for e in erasures for r in rows
        )

    def _differ_from(self, archives: ArchiveRecord, matches: Sequence[Match]) -> bool:
        """The person may be the one who is archived, and the live row somebody else's."""
        if archives.tables:
            self._signatures(matches)
            Claimant(
                Reader(archives, {}, recorded_only=True), self._traces, self._others
            ).compare_people()
        return self._traces.knows(self._request, "archives disagree")

    def _may_be_a_household(self, signatures: dict[Row, Signature]) -> bool:
        if self._traces.kind_of(self._request) != "phone":
            return False
        following = {row for rows in self._going_with(signatures).values() for row in rows}
        return any(
            may_be_a_household([signatures[label, key] for key in keys])
            for label, keys in by_label({*signatures} - following).items()
        )

    def _says(self, verdict: CandidateChoice, match: Match) -> bool:
        return self._traces.says(
            self._request, verdict, self._traces.of_row((match.table, match.key))
        )

    def _signatures(self, matches: Sequence[Match]) -> dict[Row, Signature]:
        reader = NameReader(self._settings, self._map)
        names = {
            label: reader.read(self._tx, label, keys) for label, keys in as_rows(matches).items()
        }
        of_rows = {(label, key): names[label][key] for label, key in _rows(matches)}
        self._of_several |= {
            row for row, each in of_rows.items() if self._others.are_named_in(self._request, each)
        }
        found = {row: self._traces.signature(self._request, each) for row, each in of_rows.items()}
        for row, signature in found.items():
            self._traces.signatures[self._request][signature].add(row)
        return found

    def _going_with(self, signatures: dict[Row, Signature]) -> dict[Row, list[Row]]:
        """For each row, the linked rows whose identifiers agree, such as a customer's orders."""
        found: dict[Row, list[Row]] = {}
        for label in {label for label, _ in signatures}:
            keys = [key for each, key in signatures if each == label]
            for key, above in people_behind(self._tx, self._map, label, keys).items():
                for owner in above & {*signatures}:
                    agrees = not differing_kinds(signatures[label, key], [signatures[owner]])
                    agrees &= (label, key) not in self._of_several
                    if agrees and owner not in below(found, [(label, key)]):
                        found.setdefault(owner, []).append((label, key))
        return found

    def _row_named(self, typed: str, rows: Collection[Row]) -> Row:
        for label, key in rows:
            for table in filter(None, (label, self._map.entries[label].name)):
                if typed.startswith(f"{table}:"):
                    meant = meant_by(typed[len(table) + 1 :].strip())
                    if not {*meant}.isdisjoint(spellings(self._settings, [key])):
                        return label, key
        raise UsageError(
            "--only names a row that does not have this identifier. Write TABLE:KEY as in the "
            f"list of candidates, or {NONE}"
        )


def _rows(matches: Sequence[Match]) -> list[Row]:
    return sorted(
        ((m.table, m.key) for m in matches), key=lambda row: (row[0], len(row[1]), row[1])
    )
