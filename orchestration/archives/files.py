"""An archive's files. Each value is PostgreSQL's own text for it, so a restore is exact."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from orchestration.database import Table
from orchestration.errors import ServiceError, UpkeepError, UsageError
from orchestration.settings.rule_options import Archive

ArchivedRow = dict[str, str | None]
# Further columns of each file: the row's key, and a JSON list of the people it belonged to.
KEY, PEOPLE = "upkeep_key", "upkeep_people"

_TIME = "%Y-%m-%d/%H%M%S.%f"
_PATH = re.compile(r".*/([\d-]{10}/[\d.]{13})-(\w{8})-(\d+)-([^/+]+)\+([^/+]+)\.(parquet|jsonl)")


@dataclass(frozen=True)
class ArchiveFile:
    path: str
    written_at: datetime
    batch: str
    order: int  # in which the batch's tables were deleted from
    table: Table


class ArchiveFolder:
    def __init__(self, job: str, given: Archive) -> None:
        # Like pyarrow below, it is slow to import, and most commands have no use for it.
        import fsspec

        self.job, self._format = job, given.format
        try:
            self._storage, root = fsspec.url_to_fs(given.url.get_secret_value())
        except (ImportError, ValueError):
            raise UsageError(
                f"the archive of {job}: its URL's scheme is unknown, or its package is not "
                "installed (for s3://, that is s3fs)"
            ) from None
        self._root = f"{root.rstrip('/')}/{job}"

    def add(self, now: datetime, tables: list[tuple[Table, list[ArchivedRow]]]) -> None:
        stem = f"{self._root}/{now.astimezone(UTC):{_TIME}}-{uuid4().hex[:8]}"
        for order, (table, rows) in enumerate(tables):
            name = "+".join(quote(part, safe="") for part in (table.schema, table.name))
            if rows:
                self.write(f"{stem}-{order}-{name}.{self._format}", rows)

    def files(self) -> list[ArchiveFile]:
        """Oldest first."""
        with self._reaching():
            self._storage.invalidate_cache()
            paths = sorted(self._storage.find(self._root))
        return [
            ArchiveFile(
                match[0],
                datetime.strptime(match[1], _TIME).replace(tzinfo=UTC),
                match[2],
                int(match[3]),
                Table.named(unquote(match[4]), unquote(match[5])),
            )
            for match in map(_PATH.fullmatch, paths)
            if match
        ]

    def read(self, path: str) -> list[ArchivedRow]:
        with self._reaching():
            return _decode(path, self._storage.cat_file(path))

    def write(self, path: str, rows: list[ArchivedRow]) -> None:
        """The file appears, or replaces its old self, only once it has been read back."""
        draft, content = f"{path}.draft", _encode(path, rows)
        with self._reaching():
            self._storage.makedirs(path.rpartition("/")[0], exist_ok=True)
            with self._storage.open(draft, "wb") as file:
                file.write(content)
                if is_local := "file" in self._storage.protocol:
                    file.flush()
                    os.fsync(file.fileno())
            if self._storage.cat_file(draft) != content:
                raise ServiceError(f"the archive of {self.job} did not keep what was written")
            self._storage.mv(draft, path)
            if is_local:
                _sync_folder(path.rpartition("/")[0])

    def remove(self, path: str) -> None:
        with self._reaching():
            self._storage.rm_file(path)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except UpkeepError:
            raise
        except Exception as error:  # each file system has its own, and they quote the URL
            cause = type(error).__name__
            raise ServiceError(f"the archive of {self.job} cannot be used ({cause})") from None


def _sync_folder(path: str) -> None:
    """The delete will outlast a power cut, so the file's name must too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _encode(path: str, rows: list[ArchivedRow]) -> bytes:
    if path.endswith(".jsonl"):
        return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    import pyarrow.parquet

    schema, content = pyarrow.schema(dict.fromkeys(rows[0], pyarrow.large_string())), io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), content)
    return content.getvalue()


def _decode(path: str, content: bytes) -> list[Any]:
    if path.endswith(".jsonl"):
        return list(map(json.loads, content.splitlines()))
    import pyarrow.parquet

    return list(pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist())
