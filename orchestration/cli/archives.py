"""`upkeep archive`."""

from collections import Counter
from datetime import date
from typing import Annotated

import typer

from orchestration.cli.common import (
    Json,
    Operator,
    Yes,
    confirmed,
    day_option,
    opened,
    print_json,
    print_start_of_table,
)
from orchestration.errors import UpkeepError
from orchestration.wording import counted

app = typer.Typer(help="The rows that rules archived before deleting them.", no_args_is_help=True)

Job = Annotated[str, typer.Argument(help="The rule's name.")]
First = Annotated[date | None, day_option("--from", "The first day on which they were archived.")]
Last = Annotated[date | None, day_option("--to", "The last day.")]


@app.command("list")
def list_files(job: Job, first: First = None, last: Last = None, as_json: Json = False) -> None:
    """Count an archive's files, by day and table."""
    with opened() as upkeep:
        files = upkeep.archives.files(job, first, last)
    counts = Counter((upkeep.settings.day_of(file.written_at), file.table.label) for file in files)
    rows = [{"day": day, "table": table, "files": n} for (day, table), n in counts.items()]
    (print_json if as_json else print_start_of_table)(rows)
    if not (rows or as_json):
        typer.echo("No files.")


@app.command()
def restore(
    job: Job,
    first: First = None,
    last: Last = None,
    yes: Yes = False,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Put archived rows back. Rows that exist stay as they are, and so do erasures."""
    with opened("archive", operator) as upkeep:
        files = counted(len(upkeep.archives.files(job, first, last)), "file")
        if not confirmed(f"Restore {files}?", yes=yes, as_json=as_json):
            typer.echo(f"Nothing was changed. --yes restores {files}.", err=True)
            return
        report = upkeep.archives.restore(job, first, last)
    if as_json:
        print_json(report)
    else:
        print_start_of_table(
            {
                "table": table,
                "restored": rows,
                "already_there": report.already_there[table],
                "refused": report.refused[table],
            }
            for table, rows in report.restored.items()
        )
        rows = counted(report.restored.total(), "row")
        typer.echo(f"Restored {rows}. Unless they are put on hold, {job} takes them again.")
    if report.reasons:
        raise UpkeepError("\n".join(sorted(report.reasons)))
