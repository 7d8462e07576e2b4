"""Erases one person's rows across the data map, in one transaction: all of them, or none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from orchestration.common.redaction import describe
from orchestration.data_map.change_problems import access_problems, change_problems
from orchestration.data_map.changes import Change
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.erased import change_for
from orchestration.data_map.executor import Executor, Task
from orchestration.data_map.files.queueing import FileQueue
from orchestration.data_map.holds.locating import LostHold
from orchestration.data_map.holds.protection import HeldRowError, LostHoldError, Protection
from orchestration.data_map.links import Link, reachable
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import Rows, Walk, add_rows, values_of_these_alone
from orchestration.database import Transaction, catalog
from orchestration.database.isolation import RowRefusedError, isolate_refusals
from orchestration.database.problems import Problem, has_error
from orchestration.database.queries import compose
from orchestration.privacy.person import Person


@dataclass
class ErasedRows:
    """`starts` are the rows with the identifier that no other such row leads to."""

    starts: Rows = field(default_factory=lambda: defaultdict(set))
    held_starts: Rows = field(default_factory=lambda: defaultdict(set))
    walk: Walk = field(default_factory=Walk)  # from `starts`
    held: Rows = field(default_factory=lambda: defaultdict(set))
    lost_hold: LostHold | None = None  # if that is why they wait
    refusal: str | None = None
    sizes: dict[str, int] = field(default_factory=dict)  # rows changed: a shared key names several
    cleared: dict[Link, list[str]] = field(
        default_factory=dict
    )  # rows that pointed at the person's

    def put_off(self, rows: Rows) -> None:
        """All starts wait for a hold, with these rows."""
        add_rows(self.held_starts, self.starts)
        add_rows(self.held, rows)
        self.starts, self.walk = defaultdict(set), Walk()


def erasing_problems(
    tx: Transaction, data_map: DataMap, pseudonyms: Pseudonyms
) -> Iterator[Problem]:
    changes = [change_for(tx, entry) for entry in data_map.of_people.values()]
    for change in filter(None, [*changes, *_clearings(data_map).values()]):
        problems = access_problems(tx, change, locks=False)
        yield from problems
        if not has_error(problems):
            fix = f"change what is written in [{change.table.setting}]"
            yield from change_problems(tx, change, pseudonyms, fix)


class Eraser:
    def __init__(
        self,
        tx: Transaction,
        data_map: DataMap,
        protection: Protection,
        pseudonyms: Pseudonyms,
        files: FileQueue,
    ) -> None:
        self._tx, self._map, self._protection = tx, data_map, protection
        self._executor = Executor(tx, data_map, pseudonyms, protection, files)
        self._lost_hold: LostHold | None = None
        self._changes = self._changes_of_entries(nothing_stays=True)
        self._clearings = _clearings(data_map)
        # A member has more tables above it than its owner has, unless they form a ring.
        self._depth = Counter(
            below for label in data_map.of_people for below in reachable({label}, data_map.links)
        )

    def erase(
        self,
        person: Person,
        matches: Mapping[str, set[str]],
        known: Walk,
        before: Callable[[Walk], None],
    ) -> ErasedRows:
        """`known` is what archives and earlier passes lead to.

        `before` gets the rows that are about to be erased, while they are still whole.
        """
        self._lock(matches)
        confirmed = person.confirm(matches)
        if refusal := person.refusal(whole := person.walk(confirmed, known)):
            return ErasedRows(starts=confirmed, walk=whole, refusal=refusal)
        result = self._sort_out_held(person, confirmed)
        further = person.walk({}, known).rows
        if is_protected := self._is_protected(further):
            result.put_off(person.walk(result.starts).rows)
        if is_protected or result.held_starts:
            add_rows(result.held, further)
            known, further = Walk(shared=known.shared), defaultdict(set)
        undone = (
            t for t in self._tasks(self._changes, further) if not t.change.is_done(self._tx, t.keys)
        )
        work = [result] if result.starts or any(undone) else []
        for _, error in isolate_refusals(
            self._tx, work, lambda _: self._erase_free_rows(person, result, known, before)
        ):
            if isinstance(error, HeldRowError):
                result.put_off(result.walk.rows)
            else:
                result.refusal = describe(error)
        result.lost_hold = self._lost_hold
        return result

    def _sort_out_held(self, person: Person, matches: Rows) -> ErasedRows:
        """A row waits while any part of it is held, or later nothing would lead to that part."""
        result, covered = ErasedRows(), defaultdict[str, set[str]](set)
        if self._protection.is_empty and sum(map(bool, matches.values())) == 1:
            add_rows(result.starts, {label: keys for label, keys in matches.items() if keys})
            return result  # no row is held, and no other table's match could lead to these
        for label in self._map.entries:
            pending = [keys] if (keys := matches[label] - covered[label]) else []
            for keys in pending:
                rows = person.walk({label: keys}).rows
                is_held = self._is_protected(rows)
                if is_held and len(keys) > 1:
                    pending += [{key} for key in keys]
                    continue
                (result.held_starts if is_held else result.starts)[label] |= keys
                add_rows(covered, rows)
                add_rows(result.held, rows if is_held else {})
        return result

    def _is_protected(self, rows: Rows) -> bool:
        changed = {k: self._map.table(k) for k, keys in rows.items() if keys and k in self._changes}
        try:
            self._protection.require_no_lost_hold(self._tx, [*changed.values()])
        except LostHoldError as error:
            self._lost_hold = error.hold
            return True
        return any(self._protection.keys_in(self._tx, t) & rows[k] for k, t in changed.items())

    def _erase_free_rows(
        self, person: Person, result: ErasedRows, known: Walk, before: Callable[[Walk], None]
    ) -> None:
        # Walked again under the locks, since a row may have changed hands meanwhile.
        self._lock(person.walk(result.starts, known).rows)
        result.walk = walk = person.walk(result.starts, known)
        if refusal := person.refusal(walk):
            raise RowRefusedError(refusal)
        before(walk)
        changes = self._changes_of_entries(nothing_stays=not any(walk.shared.values()))
        clearings = [
            Task(change, values_of_these_alone(self._tx, self._map, link, walk.rows[link.owner]))
            for link, change in self._clearings.items()
        ]
        done = self._executor.carry_out(
            lambda: self._tasks(changes, walk.rows, clearings),
            lambda: self._tasks(changes, person.walk({}, earlier=walk).rows, clearings),
        )
        labels = {id(change): label for label, change in changes.items()}
        for each in reversed(done.written):
            if label := labels.get(id(each.change)):
                result.sizes[label] = len(each.keys)
            for link, change in self._clearings.items():
                if change is each.change:
                    result.cleared.setdefault(link, []).extend(each.keys)

    def _changes_of_entries(self, *, nothing_stays: bool) -> dict[str, Change]:
        return {
            label: change
            for label, entry in self._map.of_people.items()
            if (change := change_for(self._tx, entry, nothing_stays=nothing_stays))
        }

    def _tasks(
        self, changes: Mapping[str, Change], rows: Rows, clearings: Sequence[Task] = ()
    ) -> list[Task]:
        """Members before their owners, and deletions last."""
        labels = sorted(
            (k for k in reversed(rows) if rows[k] and k in changes),
            key=self._depth.__getitem__,
            reverse=True,
        )
        tasks = [*(Task(changes[label], rows[label]) for label in labels), *clearings]
        return sorted((task for task in tasks if task.keys), key=lambda task: task.change.deletes)

    def _lock(self, rows: Mapping[str, set[str]]) -> None:
        for label, keys in rows.items():
            table = self._map.table(label)
            if keys and label in self._changes and catalog.has_right(self._tx, table, "UPDATE"):
                query = compose(
                    "SELECT FROM {} WHERE {} FOR UPDATE", table.sql, table.row_key.matches()
                )
                self._tx.run(query, **table.row_key.parameters(keys))


def _clearings(data_map: DataMap) -> dict[Link, Change]:
    return {
        edge: Change(
            data_map.table(edge.member),
            personal=dict.fromkeys(edge.clears, "null"),
            by=edge.member_key,
        )
        for edge in data_map.edges
        if edge.clears and edge.owner in data_map.of_people
    }
