"""An archive's files. Each value is PostgreSQL's own text for it, so a restore is exact."""

import io
import json
import re
from dataclasses import dataclass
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


class ArchiveFolder:
    def __init__(self, job: str, given: Archive) -> None:
        self.job, self._format = job, given.format
        self._store = FileStore(given.url.get_secret_value(), f"the archive of {job}")

    def add(self, now: datetime, tables: list[tuple[Table, list[ArchivedRow]]]) -> None:
        stem = f"{self.job}/{now.astimezone(UTC):{_TIME}}-{uuid4().hex[:8]}"
        for order, (table, rows) in enumerate(tables):
            name = "+".join(quote(part, safe="") for part in (table.schema, table.name))
            if rows:
                self.write(f"{stem}-{order}-{name}.{self._format}", rows)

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
            self._store.write(path, _encode(path, rows))
        else:
            self._store.remove(path)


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
