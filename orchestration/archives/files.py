"""An archive's files. Each value is PostgreSQL's own text for it, so a restore is exact."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from orchestration.database import Table
from orchestration.errors import ServiceError
from orchestration.file_store import FileStore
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


@dataclass(frozen=True)
class DeletedRows:
    table: Table
    columns: Sequence[str]
    rows: list[tuple[str | None, ...]] = field(default_factory=list)


class ArchiveFolder:
    def __init__(self, job: str, given: Archive) -> None:
        self.job, self._format = job, given.format
        self._store = FileStore(given.url.get_secret_value(), f"the archive of {job}")

    def add(self, now: datetime, tables: Iterable[DeletedRows]) -> None:
        stem = f"{self.job}/{now.astimezone(UTC):{_TIME}}-{uuid4().hex[:8]}"
        for order, each in enumerate(tables):
            name = "+".join(quote(part, safe="") for part in (each.table.schema, each.table.name))
            path = f"{stem}-{order}-{name}.{self._format}"
            if each.rows:
                self._store.write(path, _encode(path, each.columns, each.rows))

    def files(self) -> list[ArchiveFile]:
        """Oldest first."""
        return [
            ArchiveFile(
                match[0],
                datetime.strptime(match[1], _TIME).replace(tzinfo=UTC),
                match[2],
                int(match[3]),
                Table.named(unquote(match[4]), unquote(match[5])),
            )
            for match in map(_PATH.fullmatch, self._store.names(self.job))
            if match
        ]

    def read(self, path: str) -> list[ArchivedRow]:
        try:
            return _decode(path, self._store.read(path))
        except (ValueError, OSError):  # their text may quote the content
            raise ServiceError(f"the archived file {path} is damaged") from None

    def write(self, path: str, rows: list[ArchivedRow]) -> None:
        """A file with no rows left is removed."""
        if rows:
            values = [tuple(row[column] for column in rows[0]) for row in rows]
            self._store.write(path, _encode(path, list(rows[0]), values))
        else:
            self._store.remove(path)


def _encode(path: str, columns: Sequence[str], rows: list[tuple[str | None, ...]]) -> bytes:
    if path.endswith(".jsonl"):
        lines = (json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
        return "".join(f"{line}\n" for line in lines).encode()
    import pyarrow.parquet

    arrays = [pyarrow.array(values, pyarrow.large_string()) for values in zip(*rows, strict=True)]
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(arrays, names=list(columns)), content)
    return content.getvalue()


def _decode(path: str, content: bytes) -> list[Any]:
    if path.endswith(".jsonl"):
        return list(map(json.loads, content.splitlines()))
    import pyarrow.parquet

    return list(pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist())
