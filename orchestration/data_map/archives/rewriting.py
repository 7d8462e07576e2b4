"""Changes archived files, and gathers the erased keys that the audit trail still lacks."""

from collections.abc import Mapping

from orchestration.data_map.archives.files import ArchivedRow
from orchestration.data_map.archives.folders import Content, ErasedKeys
from orchestration.data_map.archives.reading import OpenFile, Reader
from orchestration.data_map.archives.record import ArchiveRecord, StoredFile


class Rewriter(Reader):
    """It needs the lock on the archives, and `erased` must go on record in the same transaction."""

    def __init__(
        self, archives: ArchiveRecord, troubles: Mapping[str, str], *, preview: bool
    ) -> None:
        super().__init__(archives, troubles)
        self._preview = preview
        # Also from the rewrites of any request that crashed before its commit.
        self.erased: list[ErasedKeys] = []

    def rewrite(self, file: OpenFile, rows: list[ArchivedRow], erased: list[ErasedKeys]) -> None:
        stored = file.stored
        if self._preview:
            self.erased += erased
        elif rows != file.rows:
            self._gather(
                stored, stored.folder.rewrite(stored.name.path, file.content, rows, erased)
            )

    def _read(self, file: StoredFile) -> Content:
        content = file.read()
        if not self._preview:
            self._gather(file, content)
        return content

    def _gather(self, file: StoredFile, content: Content) -> None:
        for rewrite in self.archives.note_rewrites(file, content):
            self.erased += rewrite.erased
