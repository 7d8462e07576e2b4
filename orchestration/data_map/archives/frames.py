"""Archived rows as DataFrames."""

from collections import defaultdict

import pandas as pd

from orchestration.data_map.archives.files import PEOPLE
from orchestration.data_map.archives.record import ArchiveRecord, FileSelection


def read_frames(archives: ArchiveRecord, which: FileSelection) -> dict[str, pd.DataFrame]:
    """Tables and columns have today's names. A file that is missing or damaged is an error."""
    parts = defaultdict(list)
    for file in archives.recorded(which):
        if rows := file.read().rows:
            table = archives.table_of(file)
            names = {old: column.name for old, column in table.columns.items()}
            frame = pd.DataFrame(rows, dtype="string").drop(columns=PEOPLE)
            # A column that was dropped may have given its name to another one.
            taken = (rows[0].keys() - names.keys()) & {*names.values()}
            names |= {old: f"{old} (dropped)" for old in taken}
            frame["upkeep_archived_at"] = file.name.written_at
            parts[table.label].append(frame.rename(columns=names))
    return {label: pd.concat(frames, ignore_index=True) for label, frames in parts.items()}
