"""An archive's files: their names and formats. Each value is PostgreSQL's own text for it."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import quote, unquote

from orchestration.database import Table

ArchivedRow = dict[str, str | None]
# Further columns of each file: the row's key, and a JSON list of the people it belonged to.
KEY, PEOPLE = "upkeep_key", "upkeep_people"
# Whoever reads a value back must not depend on this session's formats.
PORTABLE_TEXT = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
}

_TIME = "%Y-%m-%d/%H%M%S.%f"
_BATCH = r"(?P<time>\d{4}-\d\d-\d\d/\d{6}\.\d{6})-(?P<batch>\w{8})-(?P<order>\d+)"
_PATH = re.compile(rf"(?P<rule>\w+)/(?P<schema>[^/.]+)\.(?P<name>[^/.]+)/{_BATCH}\.(parquet|jsonl)")
# Release 0.2 had one folder for each day, with all tables in it.
_PATH_BY_DAY = re.compile(
    rf"(?P<rule>\w+)/{_BATCH}-(?P<schema>[^/+]+)\+(?P<name>[^/+]+)\.(parquet|jsonl)"
)
FOLDER = re.compile(r"\w+(/[^/.]+\.[^/.]+)?(/\d{4}-\d\d-\d\d)?")


@dataclass(frozen=True)
class ArchiveFile:
    """What a file's name says."""

    path: str
    rule: str
    written_at: datetime
    batch: str
    order: int  # in which the batch's tables were deleted from
    table: Table

    @classmethod
    def named(
        cls, rule: str, now: datetime, batch: str, order: int, table: Table, file_format: str
    ) -> Self:
        parts = (quote(part, safe="").replace(".", "%2E") for part in (table.schema, table.name))
        name = f"{now.astimezone(UTC):{_TIME}}-{batch}-{order}.{file_format}"
        return cls(f"{rule}/{'.'.join(parts)}/{name}", rule, now, batch, order, table)

    @classmethod
    def at(cls, path: str) -> Self:
        if not (match := _PATH.fullmatch(path) or _PATH_BY_DAY.fullmatch(path)):
            raise ValueError("no archived file has such a name")
        return cls(
            path,
            match["rule"],
            datetime.strptime(match["time"], _TIME).replace(tzinfo=UTC),
            match["batch"],
            int(match["order"]),
            Table.named(unquote(match["schema"]), unquote(match["name"])),
        )

    @property
    def predates_record(self) -> bool:
        return bool(_PATH_BY_DAY.fullmatch(self.path))


def encode(path: str, columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> bytes:
    if path.endswith(".jsonl"):
        lines = (json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
        return "".join(f"{line}\n" for line in lines).encode()
    import pyarrow.parquet

    # With the type stated, a column that is all NULL still fits the folder's other files.
    by_column = zip(*rows, strict=True) if rows else [()] * len(columns)
    arrays = [pyarrow.array(values, pyarrow.large_string()) for values in by_column]
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(arrays, names=list(columns)), content)
    return content.getvalue()


def decode(path: str, content: bytes) -> list[ArchivedRow]:
    """Raises ValueError or OSError, whose text may quote the content."""
    rows: list[Any]
    if path.endswith(".jsonl"):
        rows = list(map(json.loads, content.splitlines()))
    else:
        import pyarrow.parquet

        rows = pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist()
    if not all(isinstance(row, dict) and KEY in row and PEOPLE in row for row in rows):
        raise ValueError("it has no archived rows")
    return rows


def own_columns(row: ArchivedRow) -> list[str]:
    """The columns that the table had."""
    return [name for name in row if name not in (KEY, PEOPLE)]
