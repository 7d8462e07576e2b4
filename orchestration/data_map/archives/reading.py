"""Goes through all archived files, and keeps the cause wherever one cannot be looked at."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from orchestration.common.errors import ServiceError, UpkeepError
from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.archives.folders import BadFileError, Content
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.record import ArchiveRecord, StoredFile, unfound_batches

_MOST_CAUSES = 5


@dataclass(frozen=True)
class OpenFile:
    stored: StoredFile
    table: ArchivedTable
    content: Content

    @property
    def rows(self) -> list[ArchivedRow]:
        return self.content.rows

    @property
    def views(self) -> list["OpenFile"]:
        return [replace(self, table=view) for view in self.table.views]

    @property
    def written_at(self) -> datetime:
        return self.stored.name.written_at


class Reader:
    def __init__(
        self, archives: ArchiveRecord, troubles: Mapping[str, str], *, recorded_only: bool = False
    ) -> None:
        """`troubles` is what taking stock has returned."""
        self.archives, self._recorded_only = archives, recorded_only
        self.causes = [*troubles.values(), *unfound_batches(archives.tx).values()]
        self._unreachable: set[str] = set()

    def visit(
        self,
        look: Callable[[OpenFile], None],
        wanted: Callable[[ArchivedTable], bool] = lambda _: True,
    ) -> None:
        """One file at a time: the recorded ones, oldest first, and then all others."""
        self._visit(self.archives.recorded(), look, wanted)
        for folder in () if self._recorded_only else list(self.archives.folders.values()):
            try:
                if folder.place not in self._unreachable:
                    self._visit(self.archives.unrecorded(folder), look, wanted)
            except UpkeepError as error:
                self._note(error, folder.place)

    def note_old_versions(self) -> None:
        """Old versions of files are not read, and so count among what could not be looked at."""
        for place, folder in self.archives.folders.items():
            try:
                if place not in self._unreachable:
                    folder.require_no_old_versions()
            except UpkeepError as error:
                self._note(error, place)

    def require_all_was_read(self) -> None:
        if self.causes:
            raise ServiceError("\n".join(self.causes))

    def _visit(
        self,
        files: Iterable[StoredFile],
        look: Callable[[OpenFile], None],
        wanted: Callable[[ArchivedTable], bool],
    ) -> None:
        table_of = self.archives.table_of
        for file in files:
            if file.folder.place in self._unreachable or (
                file.layout and not wanted(table_of(file))
            ):
                continue
            try:
                content = self._read(file)
                if content.rows and wanted(table := table_of(file, content.rows)):
                    look(OpenFile(file, table, content))
            except UpkeepError as error:
                self._note(error, file.folder.place)

    def _read(self, file: StoredFile) -> Content:
        return file.read()

    def _note(self, error: UpkeepError, place: str) -> None:
        if not isinstance(error, BadFileError):
            self._unreachable.add(place)
        cause = str(error)
        if cause not in self.causes and len(self.causes) >= _MOST_CAUSES:
            cause = "further archived files"
        if cause not in self.causes:
            self.causes.append(cause)
