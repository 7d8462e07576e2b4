"""What `doctor` and the hourly check say about the archives."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from orchestration.audit.checks import CheckContext, Finding
from orchestration.common.errors import NotApplicableError, UpkeepError
from orchestration.common.wording import counted, listed
from orchestration.data_map.archives.folders import archive_folders
from orchestration.data_map.archives.layouts import renew_layouts
from orchestration.data_map.archives.record import PATIENT, ArchiveRecord, totals, unfound_batches
from orchestration.data_map.archives.stocktaking import absent_files
from orchestration.data_map.data_map import DataMap
from orchestration.database import Transaction
from orchestration.database.problems import Problem
from orchestration.presets import map_entries
from orchestration.settings import Settings


def missing_archived_files(context: CheckContext) -> Finding:
    tx, settings = context.tx, context.settings
    if not (totals(tx) or unfound_batches(tx)):
        raise NotApplicableError("nothing has been archived")
    archives = _opened(tx, settings)
    causes = _absences(archives, settings)
    finding = replace(Finding.of(list(causes)), count=causes.total())
    # Each hour, so that a renamed column is noted before a dump can lose its number.
    return replace(finding, remember=lambda tx: renew_layouts(tx, archives.data_map))


def archive_findings(tx: Transaction, settings: Settings) -> Iterator[Problem | str]:
    archives = _opened(tx, settings)
    for total in totals(tx):
        files, rows = counted(total.files, "file"), counted(total.rows, "row")
        yield f"{total.rule} has archived {rows} in {files} at {total.place}."
    for cause in _absences(archives, settings):
        yield _problem(cause)
    for folder in archives.folders.values():
        try:
            count = sum(1 for _ in archives.unrecorded(folder))
        except UpkeepError as error:
            yield Problem(str(error), "correct its URL or its credentials")
            continue
        if count:
            yield Problem(
                f"{folder} has {counted(count, 'file')} that the record does not know, "
                "which erasures reach, but no access request and no restore",
                "remove them if their rows are still in the database",
                "warning",
            )
    for table in archives.tables_with_files:
        if table.unknown:
            yield Problem(
                f"Archived rows of {table.label} have columns that it lacks today, so an erasure "
                f"cannot tell whether they are personal: {listed(table.unknown)}",
                "if they were renamed, see `upkeep archive rename`",
                "warning",
            )


def _opened(tx: Transaction, settings: Settings) -> ArchiveRecord:
    tx.configure(**PATIENT)
    return ArchiveRecord(tx, DataMap.load(tx, map_entries(settings)), archive_folders(settings))


def _absences(archives: ArchiveRecord, settings: Settings) -> Counter[str]:
    causes = Counter(cause for _, cause in absent_files(archives, settings))
    return causes + Counter(unfound_batches(archives.tx).values())


def _problem(cause: str) -> Problem:
    text, _, fix = cause.partition("; ")
    return Problem(text, fix or "correct its URL or its credentials")
