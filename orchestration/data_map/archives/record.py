"""The database's record of archived files, which is trusted over what a folder lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from orchestration.common.wording import counted
from orchestration.data_map.archives.files import ArchivedRow, ArchiveFile, own_columns
from orchestration.data_map.archives.folders import ArchiveFolder, Content, Rewrite
from orchestration.data_map.archives.layouts import ArchivedTable, Layout, follow, noted_layouts
from orchestration.data_map.data_map import DataMap
from orchestration.database import Queries, Transaction
from orchestration.database.queries import compose

SQL = Queries(__file__)
# A transaction that reads many files is idle meanwhile.
PATIENT: dict[str, Any] = {"idle_in_transaction_session_timeout": "0"}

Restored = Literal["partly", "wholly"]
_ORDERS = {
    "oldest first": "written_at, batch, position",
    "newest first": "written_at DESC, batch DESC, position DESC",
    "by path": "place, path",
}


def lock_archives(tx: Transaction, *, shared: bool = False) -> None:
    """Batches that archive share this lock. An erasure and a restore each have it alone.

    Take it before any other. Its holder may be reading a whole archive, so the wait has no limit.
    """
    timeouts = tx.value(SQL.timeouts)
    tx.configure(**dict.fromkeys(timeouts, "0"))
    tx.lock("archives", shared=shared)
    tx.configure(**timeouts)


@dataclass(frozen=True)
class FileSelection:
    rule: str | None = None
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class StoredFile:
    name: ArchiveFile
    folder: ArchiveFolder
    layout: str | None = None
    checksum: str | None = None  # None: the record does not know this file
    key_id: str | None = None
    restored: Restored | None = None
    has_unowned_rows: bool = True

    @property
    def is_recorded(self) -> bool:
        return self.checksum is not None

    def read(self) -> Content:
        return self.folder.read(self.name.path, self.checksum)


@dataclass(frozen=True)
class Recorded:
    """What the record has under a path."""

    path: str
    place: str
    layout: str
    checksum: str
    is_forgotten: bool


@dataclass(frozen=True)
class Total:
    rule: str
    place: str
    files: int
    rows: int


def record_file(tx: Transaction, file: StoredFile, rows: int) -> None:
    name = file.name
    tx.run(
        SQL.record_file,
        path=name.path,
        place=file.folder.place,
        rule=name.rule,
        written_at=name.written_at,
        batch=name.batch,
        position=name.order,
        layout=file.layout,
        rows=rows,
        checksum=file.checksum,
        key_id=file.key_id,
        has_unowned_rows=file.has_unowned_rows,
        restored=file.restored,
    )


def unfound_batches(tx: Transaction) -> dict[str, str]:
    """By rule, a sentence on the batches from before the record whose files were never found."""
    return {
        rule: f"{counted(count, 'batch', 'batches')} that {rule} archived before the upgrade "
        "cannot be found; bring the folder back, "
        "or see `upkeep archive locate` and `upkeep archive forget`"
        for rule, count in tx.tuples(SQL.batches_to_find)
    }


def has_folders(tx: Transaction) -> bool:
    """Whether any rule has ever had an archive, even if none has today."""
    return bool(tx.column(SQL.folders) or unfound_batches(tx))


def totals(tx: Transaction) -> list[Total]:
    return tx.fetch(Total, SQL.totals)


class ArchiveRecord:
    """All of a database's archives, within one transaction."""

    def __init__(self, tx: Transaction, data_map: DataMap, given: Sequence[ArchiveFolder]) -> None:
        """`given` are the folders in the settings, whose URLs still have their passwords."""
        self.tx, self.data_map = tx, data_map
        self.folders = {place: ArchiveFolder(place) for place in tx.column(SQL.folders)}
        self.folders |= {folder.place: folder for folder in given}
        self._followed: dict[str, ArchivedTable] = {}

    def recorded(
        self, which: FileSelection | None = None, order: str = "oldest first"
    ) -> Iterator[StoredFile]:
        query = SQL.files.format(order=compose(_ORDERS[order]))
        for rows in self.tx.tuples_in_batches(query, 500, **vars(which or FileSelection())):
            for path, place, *rest in rows:
                folder = self.folders.setdefault(place, ArchiveFolder(place))
                yield StoredFile(ArchiveFile.at(path), folder, *rest)

    def listed(
        self, folder: ArchiveFolder, *, sweep: bool = False
    ) -> Iterator[tuple[ArchiveFile, Recorded | None]]:
        for files in folder.directories(sweep=sweep):
            found = self.tx.fetch(Recorded, SQL.records_of, paths=[file.path for file in files])
            by_path = {each.path: each for each in found}
            yield from ((file, by_path.get(file.path)) for file in files)

    def unrecorded(self, folder: ArchiveFolder) -> Iterator[StoredFile]:
        """Files of batches that never committed or that a restore has undone, and copies."""
        for name, known in self.listed(folder):
            if not known or known.is_forgotten or known.place != folder.place:
                yield StoredFile(name, folder, known.layout if known else None)

    def table_of(self, file: StoredFile, rows: Sequence[ArchivedRow] = ()) -> ArchivedTable:
        """For a file that the record does not know, it goes by the columns of its `rows`."""
        if file.layout:
            return self._follow(self._layout(file.layout))
        table, columns = file.name.table, own_columns(rows[0])
        alike = (
            layout
            for layout in reversed(self.layouts.values())
            if (layout.written.label, layout.written.columns) == (table.label, columns)
        )
        return self._follow(next(alike, None) or Layout.of(self.tx, self.data_map, table, columns))

    def note_rewrites(self, file: StoredFile, content: Content) -> list[Rewrite]:
        """Record what the file has now, and return its rewrites that were not on record yet."""
        path, checksum = file.name.path, content.checksum
        rewrites = [] if checksum == file.checksum else file.folder.rewrites_behind(path, checksum)
        if not rewrites:
            return []
        if file.is_recorded:
            self.tx.run(SQL.note_content, path=path, checksum=checksum, rows=len(content.rows))
        new = self.tx.column(SQL.add_rewrites, ids=[each.id for each in rewrites])
        return [each for each in rewrites if each.id in new]

    def labels_of(self, label: str) -> set[str]:
        """Today's name of a table, and each one that it has had in an archive."""
        return {label, *self._former_labels.get(label, ())}

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        return noted_layouts(self.tx)

    @cached_property
    def tables(self) -> list[ArchivedTable]:
        return [self._follow(layout) for layout in self.layouts.values()]

    @cached_property
    def tables_with_files(self) -> list[ArchivedTable]:
        return [self._follow(self._layout(key)) for key in self.tx.column(SQL.layouts_with_files)]

    @cached_property
    def with_unowned_rows(self) -> set[str]:
        """The tables with archived rows that may not say whose they are, or not rightly."""
        if unfound_batches(self.tx):
            return set(self.data_map.entries)
        layouts = self.tx.column(SQL.layouts_with_unowned_rows)
        relinked = {table.label for table in self.tables if table.is_relinked}
        further = {view.label for table in self.tables for view in table.views[1:]}
        return relinked | further | {self._follow(self._layout(key)).label for key in layouts}

    def has_files_of(self, label: str) -> bool:
        return any(table.label == label for table in self.tables_with_files) or bool(
            unfound_batches(self.tx)
        )

    @cached_property
    def _former_labels(self) -> dict[str, set[str]]:
        former: dict[str, set[str]] = {}
        for table in self.tables:
            former.setdefault(table.label, set()).add(table.layout.written.label)
        return former

    def _layout(self, key: str) -> Layout:
        if key not in self.layouts:  # a batch has committed since they were read
            self.layouts |= noted_layouts(self.tx)
        return self.layouts[key]

    def _follow(self, layout: Layout) -> ArchivedTable:
        if layout.id not in self._followed:
            self._followed[layout.id] = follow(self.tx, self.data_map, layout)
        return self._followed[layout.id]
