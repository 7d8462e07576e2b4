"""Batches of keys in a nameless file: flat memory, and no cursor kept open on the server."""

import json
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(max_size=1_000_000, mode="w+")  # noqa: SIM115
        self.size = 0
        self.is_ordered = False  # a batch may need the ones before it to have committed

    def add(self, keys: list[str]) -> None:
        if keys:
            self._file.write(json.dumps(keys) + "\n")
            self.size += len(keys)

    def __iter__(self) -> Iterator[list[str]]:
        self._file.seek(0)
        return map(json.loads, self._file)

    def close(self) -> None:
        self._file.close()
