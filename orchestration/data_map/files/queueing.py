"""Notes the files of rows that are about to go, in the transaction in which they go."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from uuid import UUID

from orchestration.data_map.changes import Change
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.field_values import read_values
from orchestration.data_map.fields import Field
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)


@dataclass(frozen=True)
class FileQueue:
    request: UUID | None = None  # None: a rule's

    def before(
        self, tx: Transaction, data_map: DataMap, change: Change, keys: Collection[str]
    ) -> None:
        """Emptying the column loses the pointer, just as deleting the row does."""
        emptied = {*map(Field.parse, change.personal)}
        for entry in data_map.people_in(change.table.label) if keys else ():
            for name, part in ((name, Field.parse(name)) for name in entry.files):
                if change.deletes or emptied & {part, Field(part.column)}:
                    values = [*read_values(tx, entry, name, change.chosen_by, keys)]
                    self.add(tx, entry.label, name, values)

    def add(self, tx: Transaction, label: str, field: str, values: Iterable[str]) -> None:
        if distinct := sorted({*values}):
            place = {"request": self.request, "table": label, "field": field}
            tx.run(SQL.queue, **place, values=json.dumps(distinct))
