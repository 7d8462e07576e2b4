"""Archived rows as DataFrames."""

from collections import defaultdict

import pandas as pd

from orchestration.data_map.archives.files import KEY, ArchivedRow
from orchestration.data_map.archives.record import ArchiveRecord, FileSelection, StoredFile


def read_frames(archives: ArchiveRecord, which: FileSelection) -> dict[str, pd.DataFrame]:
    """Tables and columns have today's names. A file that is missing or damaged is an error."""
    parts = defaultdict(list)
    for file in archives.recorded(which):
        parts[archives.table_of(file).label].append(_frame(archives, file, file.read().rows))
    # A table with no file on these days still gets its columns.
    for file in archives.recorded(FileSelection(which.rule), "newest first"):
        if (label := archives.table_of(file).label) not in parts:
            parts[label].append(_frame(archives, file, []))
    return {label: pd.concat(frames, ignore_index=True) for label, frames in parts.items()}


def _frame(archives: ArchiveRecord, file: StoredFile, rows: list[ArchivedRow]) -> pd.DataFrame:
    table = archives.table_of(file)
    written = table.layout.written.columns
    names = {old: column.name for old, column in table.columns.items()}
    # A column that was dropped may have given its name to another one.
    names |= {old: f"{old} (dropped)" for old in ({*written} - {*names}) & {*names.values()}}
    frame = pd.DataFrame(rows, columns=[*written, KEY], dtype="string")
    return frame.rename(columns=names).assign(upkeep_archived_at=file.name.written_at)
