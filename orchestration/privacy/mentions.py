"""Removes an erased person from the texts that the map lists under `mentions`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from orchestration.common.wording import with_spans_replaced
from orchestration.data_map.changes import Change
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.executor import Executor, Task
from orchestration.data_map.fields import Field
from orchestration.database import Transaction, catalog
from orchestration.database.isolation import RowRefusedError
from orchestration.database.queries import compose
from orchestration.privacy.verdict.sought import Hit, Sought
from orchestration.settings.data_map import Replacement


@dataclass(frozen=True)
class Mentions:
    """The mentions of one person in one column."""

    sought: Sought
    wanted: set[Hit]
    entry: MapEntry
    column: str
    about_them: set[str]  # the rows that name the person beyond doubt, in any column

    def scrub(self, executor: Executor, keys: Sequence[str]) -> None:
        """A text is left whole unless it can lose the request's identifier."""
        tx, table, how = executor.tx, self.entry.table, self.entry.mentions[self.column]
        if isinstance(how, Replacement):
            new: dict[str, str | None] = {
                key: with_spans_replaced(old, self._spans(key, old), how.replace)
                for key, old in self._texts(tx, keys)
            }
            change = Change(table, rewrites=catalog.columns(tx, table)[self.column])
            task = Task(change, list(new), {self.column: new})
        else:
            task = Task(Change(table, personal={self.column: how}), keys)
        executor.carry_out(lambda: [task], lambda: [task])
        if any(
            not hit.of for hits in self.left_in(tx, keys).values() for hit in hits & self.wanted
        ):
            raise RowRefusedError(f"{self.entry.label}.{self.column} kept the identifier")

    def replaceable(self, tx: Transaction, keys: Collection[str]) -> set[str]:
        return {key for key, text in self._texts(tx, keys) if self._spans(key, text)}

    def left_in(self, tx: Transaction, keys: Collection[str]) -> dict[str, set[Hit]]:
        return {key: self.sought.hits_in(text) for key, text in self._texts(tx, keys)}

    def _spans(self, key: str, text: str) -> set[tuple[int, int]]:
        return self.sought.spans_of(text, self.wanted, is_about_them=key in self.about_them)

    def _texts(self, tx: Transaction, keys: Collection[str]) -> list[tuple[str, str]]:
        table, text = self.entry.table, Field(self.column).text
        query = "SELECT {}, {} FROM {} WHERE {} AND {} IS NOT NULL FOR UPDATE"
        parts = table.row_key.text, text, table.sql, table.row_key.matches(), text
        return tx.tuples(compose(query, *parts), **table.row_key.parameters(keys))
