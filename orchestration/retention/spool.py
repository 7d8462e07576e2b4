"""Batches of keys in a nameless file: flat memory, and no cursor kept open on the server."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile


@dataclass(frozen=True)
class Batch:
    keys: list[str]
    # The values that these rows had in the columns by which their table is partitioned.
    places: Mapping[str, list[str | None]] = field(default_factory=dict)


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(max_size=1_000_000, mode="w+")  # noqa: SIM115
        self.size = 0
        self.is_ordered = False  # a batch may need the ones before it to have committed

    def add(self, batch: Batch) -> None:
        if batch.keys:
            self._file.write(json.dumps(vars(batch)) + "\n")
            self.size += len(batch.keys)

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self.size = 0

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        return (Batch(**json.loads(line)) for line in self._file)

    def close(self) -> None:
        self._file.close()
