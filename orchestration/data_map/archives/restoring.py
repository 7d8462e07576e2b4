"""Puts archived rows back exactly as they were, or refuses them with the cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from orchestration.audit import Actor, record
from orchestration.common.redaction import describe
from orchestration.data_map.archives.as_table import UNREADABLE, values_in
from orchestration.data_map.archives.files import KEY, PEOPLE, PORTABLE_TEXT, ArchivedRow
from orchestration.data_map.archives.inserting import Numbered, Refusals, RestoreTarget
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.owners import OwnerCodec, people_of, with_a_share
from orchestration.data_map.archives.reading import OpenFile
from orchestration.data_map.archives.record import ArchiveRecord, FileSelection, StoredFile
from orchestration.data_map.archives.traits import TraitReader, Traits
from orchestration.data_map.links import Link, link_along
from orchestration.database import Queries
from orchestration.database.isolation import isolate_refusals
from orchestration.database.problems import table_problems
from orchestration.settings import Settings

SQL = Queries(__file__)
# Which of a file's rows an erasure keeps from coming back, and why.
Withheld = Callable[[OpenFile], Refusals]


@dataclass
class RestoreReport:
    """Numbers of rows, by table."""

    restored: Counter[str] = field(default_factory=Counter)
    already_there: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)
    reasons: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Allowances:
    """What a person has decided, where Upkeep would refuse."""

    writes_to: Collection[str] = ()  # tables that triggers may write to
    trusts_keys: bool = False  # no key of a parent has been reused


@dataclass
class _Batch:
    """What became of the files of one batch so far. Parents come first."""

    # Rows under which no child may be inserted, with the cause.
    closed: list[tuple[ArchivedTable, list[ArchivedRow], str]] = field(default_factory=list)
    in_place: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class Restore:
    """One transaction, so that a crash or a missing file leaves nothing half restored."""

    def __init__(
        self,
        archives: ArchiveRecord,
        settings: Settings,
        actor: Actor,
        allowed: Allowances,
        withheld: Withheld,
    ) -> None:
        self._archives, self._tx, self._map = archives, archives.tx, archives.data_map
        self._settings, self._actor, self._codec = settings, actor, OwnerCodec(settings)
        self._allowed, self._withheld = allowed, withheld
        self._report = RestoreReport()

    def run(self, which: FileSelection) -> RestoreReport:
        """In the reverse order of deletion: parents first, and a row's newest copy first."""
        self._tx.configure(**PORTABLE_TEXT)
        files = self._archives.recorded(which, "newest first")
        for _, of_batch in groupby(files, lambda file: (file.name.written_at, file.name.batch)):
            batch = _Batch()
            for file in of_batch:
                if (content := file.read()).rows:
                    self._restore(OpenFile(file, self._archives.table_of(file), content), batch)
        return self._report

    def _restore(self, opened: OpenFile, batch: _Batch) -> None:
        file, archived, rows = opened.stored, opened.table, opened.rows
        free, present = dict(enumerate(rows)), dict[int, ArchivedRow]()
        unproven: list[ArchivedRow] = []
        if cause := self._unfit(archived):
            refusals = dict.fromkeys(free, cause)
        else:
            target = RestoreTarget(self._tx, archived, self._allowed.writes_to)
            present, refusals, unproven = self._sort_out(file, archived, target, free)
            missing = _without(free, present, refusals)
            causes = self._lost_values(archived, missing) | self._orphans(archived, missing, batch)
            causes |= self._withheld(opened)
            refusals |= {place: cause for place, cause in causes.items() if place in missing}
            verify = partial(self._in_other_hands, file, archived, batch)
            refusals |= target.insert(_without(missing, refusals), dict(present), verify)
        parent = f"the row of {archived.label} that it belongs to"
        if refusals:
            refused = [rows[place] for place in refusals]
            batch.closed.append((archived, refused, f"{parent} was not restored"))
        if unproven and not self._allowed.trusts_keys:
            cause = f"{parent} may be another by now; if no key has been reused, give --trust-keys"
            batch.closed.append((archived, unproven, cause))
        self._count(file, archived.label, len(rows), len(present), refusals, batch)
        batch.in_place[archived.label] |= {str(r[KEY]) for r in _without(free, refusals).values()}

    def _unfit(self, archived: ArchivedTable) -> str | None:
        if not archived.exists:
            return "there is no such table; if it was renamed, see `upkeep archive rename`"
        if not archived.columns:
            return "it has none of the archived columns; see `upkeep archive rename`"
        problems = table_problems(self._tx, archived.table, "SELECT", "INSERT")
        return next((str(problem) for problem in problems if problem.severity == "error"), None)

    def _sort_out(
        self, file: StoredFile, archived: ArchivedTable, target: RestoreTarget, rows: Numbered
    ) -> tuple[Numbered, Refusals, list[ArchivedRow]]:
        """Three lists: the rows that are there already, the rows whose key another row has taken,
        and the rows of the first list that agree with the live row in nothing but the key.
        """
        live: Numbered = {}
        unproven = []
        errors = isolate_refusals(
            self._tx,
            list(rows),
            lambda places: live.update(target.rows_in_place({n: rows[n] for n in places})),
        )
        refusals = {n: f"a value does not fit its column: {describe(e)}" for n, e in errors}
        reader = TraitReader.of_archive(self._tx, self._settings, archived)
        links = [
            old
            for edge in self._map.edges
            if (key := edge.foreign_key) and key.table.label == archived.label
            for old in filter(None, map(archived.name_in_file, key.columns))
        ]
        for place, now in live.items():
            row = rows[place]
            if target.difference(row, now):
                was, is_now = reader.of(row), reader.of(now)
                # With nothing else to go by, a row that was restored before has changed since.
                is_plain = not (was.identities or is_now.identities or (was.marks and is_now.marks))
                has_same_links = all(row[name] == now[name] for name in links)
                has_changed = is_plain and has_same_links and file.restored == "wholly"
                if has_changed:
                    unproven.append(row)
                elif not was.marks & is_now.marks:
                    refusals[place] = "its key belongs to another row now"
        return _without({place: rows[place] for place in live}, refusals), refusals, unproven

    def _lost_values(self, archived: ArchivedTable, rows: Numbered) -> Refusals:
        gone = [name for name in archived.layout.written.columns if name not in archived.columns]
        return {
            place: f"it no longer has the archived column {name}; add that again, "
            "or see `upkeep archive rename`"
            for place, row in rows.items()
            for name in reversed(gone)
            if row[name] is not None
        }

    def _orphans(self, archived: ArchivedTable, rows: Numbered, batch: _Batch) -> Refusals:
        """Rows whose parent stayed out must not attach to whatever has the parent's key."""
        refusals: Refusals = {}
        for parent, refused, cause in batch.closed:
            links = list(self._links(parent.label, archived.label))
            if not links and not any(any(self._links(k, archived.label)) for k in batch.in_place):
                return dict.fromkeys(rows, cause)  # nothing says which rows go with which
            for link in links:
                try:
                    gone = {*values_in(self._tx, parent, refused, link.owner_key)} - {None}
                    ends = values_in(self._tx, archived, [*rows.values()], link.member_key)
                except UNREADABLE:
                    return dict.fromkeys(rows, cause)
                refusals |= {n: cause for n, end in zip(rows, ends, strict=True) if end in gone}
        return refusals

    def _links(self, owner: str, member: str) -> Iterator[Link]:
        yield from (k for k in self._map.links if (k.owner, k.member) == (owner, member))
        for key in filter(None, (edge.foreign_key for edge in self._map.edges)):
            if (key.target.label, key.table.label) == (owner, member):
                yield link_along(key)

    def _in_other_hands(
        self, file: StoredFile, archived: ArchivedTable, batch: _Batch, rows: Numbered
    ) -> Refusals:
        """Rows that have just been inserted, and now belong to somebody else than they did."""
        entry = self._map.entries.get(archived.label)
        if self._allowed.trusts_keys or not (entry and entry.table.key_columns):
            return {}
        keys = values_in(self._tx, archived, list(rows.values()), entry.table.row_key)
        people = people_of(self._tx, self._settings, self._map, entry.label, [*filter(None, keys)])
        return {
            place: f"the row of {label} that it would belong to may be somebody else's by now; "
            "if no key has been reused, give --trust-keys"
            for (place, row), key in zip(rows.items(), keys, strict=True)
            for (label, _), person in people.get(key or "", {}).items()
            if person.key not in batch.in_place.get(label, ())
            and not self._was_owner(file, row, label, person)
        }

    def _was_owner(self, file: StoredFile, row: ArchivedRow, label: str, person: Traits) -> bool:
        labels = self._archives.labels_of(label)
        now = self._codec.owner(
            labels, replace(person, identities=person.identities & person.marks)
        )
        noted = with_a_share(self._codec.decode(row[PEOPLE], labels))
        if any(owner.erased_by for owner in noted):
            return not person.identities or self._map.entries[label].on_erasure == "keep"
        with_its_key = [owner for owner in noted if owner.rows & now.rows]
        if any(owner.identities & now.identities for owner in noted):
            return True
        if any(owner.marks & now.marks for owner in with_its_key):
            return person.is_as_old_as(file.name.written_at) or not person.since_is_stated
        if noted and not with_its_key:
            return False
        has_marks = any(owner.marks for owner in with_its_key)
        return person.is_as_old_as(file.name.written_at) and (
            person.since_is_stated or not has_marks
        )

    def _count(
        self,
        file: StoredFile,
        label: str,
        rows: int,
        present: int,
        refusals: Refusals,
        batch: _Batch,
    ) -> None:
        report, name, restored = self._report, file.name, rows - present - len(refusals)
        report.restored[label] += restored
        report.already_there[label] += present
        report.refused[label] += len(refusals)
        report.reasons |= {f"{label}: {cause}" for cause in refusals.values()}
        if refusals:
            report.reasons |= {
                f"{parent}: some of its rows may now lack their rows of {label}"
                for parent, keys in batch.in_place.items()
                if keys and any(self._links(parent, label))
            }
        if restored:
            how = "partly" if refusals else "wholly"
            self._tx.run(SQL.note_restore, path=name.path, restored=how)
            details = {"rule": name.rule, "archived_at": name.written_at, "rows": restored}
            record(self._tx, self._actor, "restored", table=label, details=details)


def _without(rows: Numbered, *taken: Collection[int]) -> Numbered:
    return {place: row for place, row in rows.items() if not any(place in each for each in taken)}
