"""Makes the changes of one transaction, for rules and erasures alike, and reads them back."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from orchestration.data_map.changes import Change, Values, Written
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.files.queueing import FileQueue
from orchestration.data_map.holds.protection import Protection
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Transaction, catalog
from orchestration.database.catalog import ForeignKey
from orchestration.database.isolation import RowRefusedError
from orchestration.database.keys import Key
from orchestration.database.queries import compose, join
from orchestration.database.selecting import select_keys
from orchestration.database.triggers import has_triggers, observed_writes

_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Task:
    change: Change
    keys: Collection[str]  # values of the change's `chosen_by`
    old: Values | None = None  # if the rows have been read already


@dataclass
class Done:
    written: list[Written] = field(default_factory=list)
    # All tables that were written to, each with whether it gained rows. Empty without triggers.
    observed: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Executor:
    tx: Transaction
    data_map: DataMap
    pseudonyms: Pseudonyms
    protection: Protection | None
    files: FileQueue | None = None  # None: the files that the rows name are to stay

    def carry_out(
        self, plan: Callable[[], Sequence[Task]], to_read_back: Callable[[], Sequence[Task]]
    ) -> Done:
        """Call it within a savepoint. Under a hold it may undo an attempt, and `plan` anew."""
        done = Done()
        attempt = partial(self._attempt, done, plan, to_read_back)
        done.written = self.protection.guard(self.tx, attempt) if self.protection else attempt()
        return done

    def _attempt(
        self,
        done: Done,
        plan: Callable[[], Sequence[Task]],
        to_read_back: Callable[[], Sequence[Task]],
    ) -> list[Written]:
        tx, tasks, written = self.tx, plan(), list[Written]()
        may_copy = any(has_triggers(tx, task.change.table, task.change.command) for task in tasks)
        with ExitStack() as stack:
            done.observed = stack.enter_context(observed_writes(tx)) if may_copy else {}
            for _ in range(_MOST_ROUNDS):
                written += self._write(tasks)
                # A trigger may have put data back, or copied it into a table that had its turn.
                if not (tasks := [t for t in to_read_back() if not t.change.is_done(tx, t.keys)]):
                    return written
        raise RowRefusedError(f"data was still in {tasks[0].change.table.label} after the change")

    def _write(self, tasks: Sequence[Task]) -> list[Written]:
        """In the order given. All are read first, since a trigger may overwrite the next table."""
        tx, written = self.tx, []
        read = [
            Task(t.change, t.keys, t.change.read(tx, t.keys) if t.old is None else t.old)
            for t in tasks
        ]
        if self.files:
            for task in tasks:
                self.files.before(tx, self.data_map, task.change, task.keys)
        for deletes, group in groupby(read, lambda task: task.change.deletes):
            if deletes:
                written += self._delete(list(group), tasks)
            else:
                for task in group:
                    written += task.change.apply(tx, task.keys, task.old or {}, self.pseudonyms)
        return written

    def _delete(self, deletions: Sequence[Task], tasks: Sequence[Task]) -> list[Written]:
        labels, is_out_of_order = [task.change.table.label for task in deletions], False
        for place, task in enumerate(deletions):
            for key in catalog.foreign_keys_to(self.tx, task.change.table):
                is_out_of_order |= key.table.label in labels[place + 1 :]
                if key.follows_delete and (key.deletes_along or not self._may_be_cleared(key)):
                    self._refuse_cascade(task, key, tasks)
        if is_out_of_order:
            return self._delete_together(deletions)
        return [task.change.write(self.tx, task.keys, {}) for task in deletions]

    def _may_be_cleared(self, key: ForeignKey) -> bool:
        """Whether the map allows PostgreSQL to set this key to NULL in rows that stay."""
        return any(
            edge.meaning in ("refers_to", "owned_by")
            or edge.clears
            or (edge.meaning == "link" and self.data_map.entries[edge.member].on_erasure != "keep")
            for edge in self.data_map.edges
            if edge.foreign_key == key
        )

    def _refuse_cascade(self, task: Task, key: ForeignKey, tasks: Sequence[Task]) -> None:
        """Unless each row that it reaches is to be changed anyway."""
        change, end = task.change, Key.of(*key.columns)
        listed = [
            each
            for each in tasks
            if each.change.table.place == key.table.place
            and (each.change.deletes or not key.deletes_along)
        ]
        target = Key.of(*key.target_columns)
        values = select_keys(self.tx, change.table, target, change.chosen_by, task.keys)
        if not values or any(t.change.chosen_by == end and values <= {*t.keys} for t in listed):
            return
        tests, parameters = [end.matches()], end.parameters(values)
        for number, each in enumerate(listed):
            by, name = each.change.chosen_by, f"listed{number}"
            tests.append(compose("({}) IS NOT TRUE", by.matches(name)))
            parameters |= by.parameters(each.keys, name)
        query = compose("SELECT true FROM {} WHERE {} LIMIT 1", key.table.sql, join(" AND ", tests))
        if self.tx.value(query, **parameters):
            effect = "cascade into" if key.deletes_along else f"empty {', '.join(key.columns)} in"
            entry = self.data_map.of_people.get(key.table.label)
            is_shared = entry and entry.on_erasure == "delete" and entry.label != change.table.label
            raise RowRefusedError(
                f"deleting from {change.table.label} would {effect} rows of {key.table.label} "
                "that are to stay, or are not in the map"
                + ('. Shared ones go too with when_shared = "erase"' if is_shared else "")
            )

    def _delete_together(self, tasks: Sequence[Task]) -> list[Written]:
        """PostgreSQL checks foreign keys at the end of a statement, so they may form a cycle."""
        deletions, results, parameters = [], [], dict[str, list[str]]()
        for number, task in enumerate(tasks):
            name, change = f"rows{number}", task.change
            columns = ", ".join(f"c{n}" for n in range(1 + len(change.returns)))
            deletions.append(compose(f"{name} ({columns}) AS ({{}})", change.statement(name)))
            results.append(f"SELECT {number}, ARRAY[{columns}] FROM {name}")
            parameters |= change.chosen_by.parameters(task.keys, name)
        query = compose(f"WITH {{}} {' UNION ALL '.join(results)}", join(", ", deletions))
        found = self.tx.tuples(query, **parameters)
        rows = [[tuple(row) for n, row in found if n == number] for number in range(len(tasks))]
        return [
            Written(task.change, [row[0] for row in each], each)
            for task, each in zip(tasks, rows, strict=True)
        ]
