"""The folder that holds an archive: listing, reading against a checksum, and rewriting."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import UUID, uuid4

from pydantic import TypeAdapter, ValidationError

from orchestration.common.errors import ServiceError
from orchestration.common.local_files import DRAFT_SUFFIX
from orchestration.data_map.archives.files import FOLDER, ArchivedRow, ArchiveFile, decode, encode
from orchestration.data_map.file_store import FileStore, MissingFileError
from orchestration.settings import Settings

WAYS_OUT = "bring it back, or see `upkeep archive locate` and `upkeep archive forget`"


class BadFileError(ServiceError):
    """One file cannot be used. The others in its folder may be sound."""


@dataclass(frozen=True)
class Content:
    rows: list[ArchivedRow]
    checksum: str


@dataclass(frozen=True)
class ErasedKeys:
    """Rows that a request has changed or removed, by their keys as the audit trail shows them."""

    request: UUID
    table: str
    column: str | None
    keys: list[str]


@dataclass(frozen=True)
class Rewrite:
    """`before` and `after` are the file's checksums."""

    id: UUID
    before: str
    after: str
    erased: list[ErasedKeys]


_REWRITES = TypeAdapter(list[Rewrite])


class ArchiveFolder:
    def __init__(self, url: str) -> None:
        if "://" not in url or url.startswith("file://"):
            # A symbolic link stays in the path, since it may later lead to another volume.
            url = self.place = str(Path(url.removeprefix("file://")).expanduser().absolute())
        else:
            self.place = re.sub(r"(//[^/:@]*):.*@", r"\1@", url).partition("?")[0].rstrip("/")
        self._url = url

    def __str__(self) -> str:
        return f"the archive at {self.place}"

    def directories(self, *, sweep: bool = False) -> Iterator[list[ArchiveFile]]:
        """The files of one directory at a time. `sweep` removes the drafts of interrupted writes.

        No draft is the only copy of a row: its batch was rolled back, or its file is still whole.
        """
        pending = [name for name in self._store.listing("").folders if FOLDER.fullmatch(name)]
        while pending:
            directory = pending.pop(0)
            listing = self._store.listing(directory)
            below = (f"{directory}/{name}" for name in listing.folders)
            pending[:0] = filter(FOLDER.fullmatch, below)
            files = []
            for name in listing.files:
                if sweep and _is_draft(f"{directory}/{name}"):
                    self._store.remove(f"{directory}/{name}")
                with suppress(ValueError):
                    files.append(ArchiveFile.at(f"{directory}/{name}"))
            if files:
                yield files

    def names_in(self, directory: str) -> set[str]:
        return set(self._store.listing(directory).files)

    def has(self, path: str) -> bool:
        return self._store.exists(path)

    def require_no_old_versions(self) -> None:
        """A bucket with versioning keeps what a rewrite removes. Only its owner may end that."""
        try:
            paths = self._store.old_versions()
        except ServiceError:
            # A bucket without versioning needs no right to list versions, nor a server that can.
            files = (file for directory in self.directories() for file in directory)
            if any(self._store.is_versioned(file.path) for file in files):
                raise ServiceError(
                    f"{self} may keep old versions of its files; allow s3:ListBucketVersions"
                ) from None
            return
        if any(_is_archived(path) or _is_draft(path) for path in paths):
            raise ServiceError(
                f"{self} keeps old versions of its files, which may still have the erased rows; "
                "delete them, or let a lifecycle rule expire them"
            )

    def add(self, path: str, columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str:
        """Return the file's checksum."""
        content = encode(path, columns, rows)
        self._store.write(path, content)
        return _checksum(content)

    def read(self, path: str, recorded_checksum: str | None = None) -> Content:
        try:
            content = self._store.read(path)
        except MissingFileError:
            raise BadFileError(f"{self} lacks the file {path}; {WAYS_OUT}") from None
        checksum = _checksum(content)
        both = {checksum, recorded_checksum or checksum}
        if len(both) > 1 and not both <= _checksums_in(self._rewrites(path)):
            raise BadFileError(f"{self} has a changed file {path}; {WAYS_OUT}")
        try:
            return Content(decode(path, content), checksum)
        except (ValueError, OSError):
            raise BadFileError(f"{self} has a damaged file {path}; repair or remove it") from None

    def rewrite(
        self, path: str, old: Content, rows: list[ArchivedRow], erased: list[ErasedKeys]
    ) -> Content:
        """A file that has lost all its rows stays, empty.

        The rewrite is noted in the folder first. So the file is known as sound, and the erased
        keys are known, even if the database misses the rewrite through a crash or a restore.
        """
        columns = list(old.rows[0])
        content = encode(path, columns, [[row[name] for name in columns] for row in rows])
        new = Rewrite(uuid4(), old.checksum, _checksum(content), erased)
        so_far = self._rewrites(path)
        rewrites = [*so_far, new] if old.checksum in _checksums_in(so_far) else [new]
        self._store.write(_rewrites_path(path), _REWRITES.dump_json(rewrites))
        self._store.write(path, content)
        return Content(rows, new.after)

    def rewrites_behind(self, path: str, checksum: str) -> list[Rewrite]:
        """Those that led to this content. Any other was noted, and then cut off or undone."""
        by_result, found = {each.after: each for each in self._rewrites(path)}, []
        while rewrite := by_result.pop(checksum, None):
            found.append(rewrite)
            checksum = rewrite.before
        return found

    def _rewrites(self, path: str) -> list[Rewrite]:
        try:
            return _REWRITES.validate_json(self._store.read(_rewrites_path(path)))
        except (MissingFileError, ValidationError):
            return []

    @cached_property
    def _store(self) -> FileStore:
        return FileStore(self._url, str(self))


def archive_folders(settings: Settings) -> list[ArchiveFolder]:
    """The folders that the settings name."""
    given = [each.archive for each in (*settings.rules.values(), *settings.jobs.values())]
    return [ArchiveFolder(each.url.get_secret_value()) for each in given if each]


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksums_in(rewrites: Sequence[Rewrite]) -> set[str]:
    return {checksum for each in rewrites for checksum in (each.before, each.after)}


def _rewrites_path(path: str) -> str:
    """Outside the table's folder, which other programs read whole."""
    rule, _, rest = path.partition("/")
    return f"{rule}/rewritten/{rest}.json"


def _is_draft(path: str) -> bool:
    """Only the draft of an archived file counts, since the folder may hold other things too."""
    directory, _, name = path.rpartition("/")
    match = re.fullmatch(rf"\.?(.+\.(?:parquet|jsonl))(\.\w+)?{re.escape(DRAFT_SUFFIX)}", name)
    return bool(match and _is_archived(f"{directory}/{match[1]}"))


def _is_archived(path: str) -> bool:
    with suppress(ValueError):
        return bool(ArchiveFile.at(path))
    return False
