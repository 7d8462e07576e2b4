"""What goes into an access file. It waits in nameless temporary files, so memory stays flat."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from orchestration.data_map.credentials import WITHHELD
from orchestration.data_map.entries import MapEntry

CHUNK = 8_000_000
_KEPT_IN_MEMORY = 100_000


class RowSpool:
    """A sequence of values, which can be read again and again once it is complete."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.size = file, 0

    def add(self, value: object) -> None:
        pickle.dump(value, self._file)
        self.size += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self.size))


class ShownRow(NamedTuple):
    key: str  # as a receipt shows it
    cells: dict[str, str | None]
    json: str  # as PostgreSQL prints it: parsing would round its numbers


class TableSection:
    """The rows of one table, live or archived."""

    def __init__(self, entry: MapEntry, title: str, spool: RowSpool) -> None:
        self.entry, self.title, self._spool = entry, title, spool
        self.columns: dict[str, None] = {}
        self.left_out: list[str] = []
        self.guessed: list[str] = []  # left out, though the map does not say so
        self._cut: dict[str, None] = {}

    def add(self, row: ShownRow) -> None:
        self.columns |= dict.fromkeys(row.cells)
        self._cut |= {name: None for name, text in row.cells.items() if text and WITHHELD in text}
        self._spool.add(tuple(row))

    def __iter__(self) -> Iterator[ShownRow]:
        return map(ShownRow._make, self._spool)

    @property
    def size(self) -> int:
        return self._spool.size

    @property
    def note(self) -> str:
        guessed = f" (taken for secret: {', '.join(self.guessed)})" if self.guessed else ""
        without = f"without {', '.join(self.left_out)}{guessed}" if self.left_out else ""
        cut = f"a secret is withheld within {', '.join(self._cut)}" if self._cut else ""
        return "; ".join(filter(None, [without, cut]))


@dataclass(frozen=True)
class _Extent:
    start: int
    length: int


class Attachments:
    """Binary values and named files, by their path in the access file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0
        self.extents: dict[str, _Extent] = {}

    def add(self, path: str, chunks: Iterable[bytes]) -> None:
        if path not in self.extents:
            self._file.seek(self._end)
            self.reserve(path, sum(map(self._file.write, chunks)))

    def reserve(self, path: str, length: int) -> None:
        if path not in self.extents:
            self.extents[path], self._end = _Extent(self._end, length), self._end + length

    def fill(self, path: str, offset: int, chunk: bytes) -> None:
        """The parts of a reserved one may come in any order."""
        self._file.seek(self.extents[path].start + offset)
        self._file.write(chunk)

    def chunks(self, path: str) -> Iterator[bytes]:
        extent = self.extents[path]
        self._file.seek(extent.start)
        for offset in range(0, extent.length, CHUNK):
            yield self._file.read(min(CHUNK, extent.length - offset))


class Contents:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.sections: dict[str, TableSection] = {}
        self.entries: list[MapEntry] = []  # also of tables whose rows are all withheld
        self.attachments = Attachments(self._file())

    def section(self, entry: MapEntry, title: str) -> TableSection:
        if title not in self.sections:
            self.sections[title] = TableSection(entry, title, self.spool())
        return self.sections[title]

    def note(self, entry: MapEntry) -> None:
        if all(known.label != entry.label for known in self.entries):
            self.entries.append(entry)

    def spool(self) -> RowSpool:
        return RowSpool(self._file())

    def _file(self) -> IO[bytes]:
        return self._stack.enter_context(SpooledTemporaryFile(_KEPT_IN_MEMORY))
