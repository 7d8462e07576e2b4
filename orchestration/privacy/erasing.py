"""Erases one person's rows across the data map, in one transaction: all of them, or none."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from orchestration.data_map.change_problems import access_problems, change_problems
from orchestration.data_map.changes import Change, Written
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import AnyTreatment
from orchestration.data_map.holds.protection import HeldRowError, LostHoldError, Protection
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import Rows, Walk
from orchestration.database import Transaction, catalog
from orchestration.database.isolation import RowRefusedError, isolate_refusals
from orchestration.database.keys import Key
from orchestration.database.problems import Problem, has_error
from orchestration.database.queries import compose, join
from orchestration.database.selecting import select_keys
from orchestration.privacy.people import Person
from orchestration.redaction import describe

_MOST_ROUNDS = 5


@dataclass
class Result:
    """`starts` are the rows with the identifier that no other such row leads to."""

    starts: Rows = field(default_factory=lambda: defaultdict(set))
    held_starts: Rows = field(default_factory=lambda: defaultdict(set))
    walk: Walk = field(default_factory=Walk)  # from `starts`
    held: Rows = field(default_factory=lambda: defaultdict(set))
    refusal: str | None = None
    sizes: dict[str, int] = field(default_factory=dict)  # rows changed: a shared key names several

    def put_off(self, rows: Rows) -> None:
        """All starts wait for a hold, with these rows."""
        _add(self.held_starts, self.starts)
        _add(self.held, rows)
        self.starts, self.walk = defaultdict(set), Walk()


def change_for(tx: Transaction, entry: Entry, *, nothing_stays: bool = True) -> Change | None:
    """None if an erasure leaves this table's rows as they are."""
    if entry.on_erasure == "delete":
        return Change(entry.table, deletes=True)
    columns = catalog.columns(tx, entry.table)

    def final(name: str, how: AnyTreatment) -> AnyTreatment:
        """A pseudonym is still personal data."""
        if how != "pseudonym":
            return how
        return "placeholder" if name in columns and columns[name].not_null else "null"

    # An identifier goes too, even if it was not listed as personal.
    unlisted = dict.fromkeys({*entry.identifier_fields} - {*entry.table.not_personal}, "pseudonym")
    treatments = {} if entry.on_erasure == "keep" else {**unlisted, **entry.personal}
    personal = {name: final(name, how) for name, how in treatments.items()}  # type: ignore[arg-type]
    stamps = entry.stamps if nothing_stays else {}
    assigned = {**(entry.stamps_instead if nothing_stays else {}), **entry.set}
    if stamps and entry.set and not entry.stamps_instead:
        assigned = {
            c: sql for n, sql in stamps.items() if (c := entry.table.column_name(n))
        } | assigned
    change = Change(entry.table, personal=personal, stamps=stamps, set=assigned)
    return change if personal or assigned else None


def erasing_problems(
    tx: Transaction, data_map: DataMap, pseudonyms: Pseudonyms
) -> Iterator[Problem]:
    for entry in data_map.of_people:
        if change := change_for(tx, entry):
            problems = access_problems(tx, change, locks=False)
            yield from problems
            if not has_error(problems):
                fix = f"change what is written in [{entry.table.setting}]"
                yield from change_problems(tx, change, pseudonyms, fix)


class Eraser:
    def __init__(
        self, tx: Transaction, data_map: DataMap, protection: Protection, pseudonyms: Pseudonyms
    ) -> None:
        self._tx, self._map, self._protection, self._pseudonyms = (
            tx,
            data_map,
            protection,
            pseudonyms,
        )
        self._changes = {
            e.label: change for e in data_map.of_people if (change := change_for(tx, e))
        }

    def erase(
        self,
        person: Person,
        matches: Mapping[str, set[str]],
        from_archives: Walk,
        before: Callable[[Rows], None],
    ) -> Result:
        """`before` gets the rows that are about to be erased, while they are still whole."""
        self._lock(matches)
        result = self._sort_out_held(person, person.confirm(matches))
        further = person.walk({}, from_archives).rows
        if is_protected := self._is_protected(further):
            result.put_off(person.walk(result.starts).rows)
        if is_protected or result.held_starts:
            _add(result.held, further)
            from_archives, further = Walk(shared=from_archives.shared), defaultdict(set)
        has_work = result.starts or self._undone(further)

        def change(_: object) -> None:
            written = self._protection.guard(
                self._tx, partial(self._erase_free_rows, person, result, from_archives, before)
            )
            result.sizes = {each.table.label: len(each.keys) for each in reversed(written)}

        for _, error in isolate_refusals(self._tx, [result] if has_work else [], change):
            if isinstance(error, HeldRowError):
                result.put_off(result.walk.rows)
            else:
                result.refusal = describe(error)
        return result

    def _sort_out_held(self, person: Person, matches: Rows) -> Result:
        """A row waits while any part of it is held, or later nothing would lead to that part."""
        result, covered = Result(), defaultdict[str, set[str]](set)
        for label in self._map.entries:
            pending = [keys] if (keys := matches[label] - covered[label]) else []
            for keys in pending:
                rows = person.walk({label: keys}).rows
                is_held = self._is_protected(rows)
                if is_held and len(keys) > 1:
                    pending += [{key} for key in keys]
                    continue
                (result.held_starts if is_held else result.starts)[label] |= keys
                _add(covered, rows)
                _add(result.held, rows if is_held else {})
        return result

    def _is_protected(self, rows: Rows) -> bool:
        changed = [
            self._changes[k].table for k, keys in rows.items() if keys and k in self._changes
        ]
        try:
            self._protection.require_no_lost_hold(self._tx, changed)
        except LostHoldError:
            return True
        return any(self._protection.keys_in(self._tx, t) & rows[t.label] for t in changed)

    def _erase_free_rows(
        self, person: Person, result: Result, from_archives: Walk, before: Callable[[Rows], None]
    ) -> list[Written]:
        # Walked again under the locks, since a row may have changed hands meanwhile.
        self._lock(person.walk(result.starts, from_archives).rows)
        result.walk, written = person.walk(result.starts, from_archives), []
        before(result.walk.rows)
        nothing_stays = not any(result.walk.shared.values())
        changes = {
            label: change
            for label, keys in result.walk.rows.items()
            if keys
            and (
                change := change_for(
                    self._tx, self._map.entries[label], nothing_stays=nothing_stays
                )
            )
        }
        walk, work = result.walk, {label: result.walk.rows[label] for label in reversed(changes)}
        for _ in range(_MOST_ROUNDS):
            written += self._apply(
                {label: changes.get(label) or self._changes[label] for label in work}, work
            )
            # A trigger may have put data back, or copied it into a table of the map.
            walk = person.walk({}, earlier=walk)
            if not (work := self._undone(walk.rows)):
                return written
        raise RowRefusedError(f"data was still in {next(iter(work))} after the change")

    def _undone(self, rows: Rows) -> Rows:
        return {
            label: keys
            for label, keys in reversed(rows.items())
            if keys and label in self._changes and not self._changes[label].is_done(self._tx, keys)
        }

    def _apply(self, changes: Mapping[str, Change], rows: Rows) -> list[Written]:
        tx, written = self._tx, []
        scrubs = [change for change in changes.values() if not change.deletes]
        scrubs.sort(key=lambda change: self._depth(change.table.label), reverse=True)
        old = [change.read(tx, rows[change.table.label]) for change in scrubs]
        for change, values in zip(scrubs, old, strict=True):
            written += change.apply(tx, rows[change.table.label], values, self._pseudonyms)
        doomed = {label: rows[label] for label, change in changes.items() if change.deletes}
        return written + (self._delete(doomed) if doomed else [])

    def _delete(self, rows: Rows) -> list[Written]:
        """Children first, and in one statement, so that foreign keys may form a cycle."""
        self._refuse_cascades(rows)
        labels = sorted(rows, key=self._depth, reverse=True)
        tables, steps = [self._map.entries[label].table for label in labels], []
        parameters = dict[str, list[str]]()
        for number, table in enumerate(tables):
            name, key = f"rows{number}", table.row_key
            step = f"{name} AS (DELETE FROM {{}} WHERE {{}} RETURNING {{}})"
            steps.append(compose(step, table.sql, key.matches(name), key.text))
            parameters |= key.parameters(rows[table.label], name)
        results = ", ".join(f"ARRAY(TABLE rows{number})" for number in range(len(tables)))
        [deleted] = self._tx.tuples(
            compose(f"WITH {{}} SELECT {results}", join(", ", steps)), **parameters
        )
        return [Written(table, keys) for table, keys in zip(tables, deleted, strict=True)]

    def _refuse_cascades(self, rows: Rows) -> None:
        for label, keys in rows.items():
            table = self._map.entries[label].table
            for child in catalog.foreign_keys_to(self._tx, table):
                if not child.deletes_along:
                    continue
                values = select_keys(
                    self._tx, table, Key.of(*child.target_columns), table.row_key, keys
                )
                link, own = Key.of(*child.columns), rows.get(child.table.label)
                key = self._map.entries[child.table.label].table.row_key if own else link
                if select_keys(self._tx, child.table, key, link, values) - (own or set()):
                    raise RowRefusedError(
                        f"deleting from {label} would cascade into rows of {child.table.label} "
                        "that are kept, shared or not in the map"
                    )

    def _depth(self, label: str, seen: tuple[str, ...] = ()) -> int:
        owners = {link.owner for link in self._map.links if link.member == label} - {label, *seen}
        return max((1 + self._depth(owner, (*seen, label)) for owner in owners), default=0)

    def _lock(self, rows: Mapping[str, set[str]]) -> None:
        for label, keys in rows.items():
            table = self._map.entries[label].table
            if keys and label in self._changes and catalog.has_right(self._tx, table, "UPDATE"):
                query = compose(
                    "SELECT FROM {} WHERE {} FOR UPDATE", table.sql, table.row_key.matches()
                )
                self._tx.run(query, **table.row_key.parameters(keys))


def _add(rows: Rows, more: Mapping[str, set[str]]) -> None:
    for label, keys in more.items():
        rows[label] |= keys
