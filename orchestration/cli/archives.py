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
from orchestration.common.errors import UpkeepError, UsageError
from orchestration.common.wording import counted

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
    allow_writes_to: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE", help="A table that insert triggers may write to."),
    ] = None,
    trust_keys: Annotated[
        bool, typer.Option("--trust-keys", help="You know that no parent's key has been reused.")
    ] = False,
    yes: Yes = False,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Put archived rows back exactly. Rows that exist stay as they are, and so do erasures."""
    with opened("archive", operator) as upkeep:
        files = counted(len(upkeep.archives.files(job, first, last)), "file")
        if not confirmed(f"Restore {files}?", yes=yes, as_json=as_json):
            typer.echo(f"Nothing was changed. --yes restores {files}.", err=True)
            return
        report = upkeep.archives.restore(
            job, first, last, allow_writes_to=allow_writes_to or (), trust_keys=trust_keys
        )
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


@app.command()
def locate(
    folder: Annotated[str, typer.Argument(help="A path or a URL, as in a rule's `archive`.")],
    operator: Operator = None,
) -> None:
    """Say where archived files have moved to."""
    with opened("archive", operator) as upkeep:
        typer.echo(f"Found {counted(upkeep.archives.locate(folder), 'file')}.")


@app.command()
def forget(
    job: Job,
    reason: Annotated[str, typer.Option(help="Why. It goes on record, so name nobody.")],
    first: First = None,
    last: Last = None,
    yes: Yes = False,
    operator: Operator = None,
) -> None:
    """Give up archived files that are missing or damaged. No file is changed."""
    question = f"Give up the files of {job} that cannot be read? Requests then go on without them."
    if not confirmed(question, yes=yes, as_json=False):
        typer.echo("Nothing was changed. --yes carries it out.", err=True)
        return
    with opened("archive", operator) as upkeep:
        typer.echo(f"Forgot {counted(upkeep.archives.forget(job, reason, first, last), 'file')}.")


@app.command()
def rename(
    old: Annotated[str, typer.Argument(help="The table, as `archive list` names it.")],
    new: Annotated[str, typer.Argument(help="Its name today, which may be the same.")],
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="A column's name in the files, and today."),
    ] = None,
    operator: Operator = None,
) -> None:
    """Say what an archived table or column is called today, where Upkeep has lost track."""
    if not all("=" in each for each in column or ()):
        raise UsageError("write --column OLD=NEW")
    columns = dict(each.split("=", 1) for each in column or ())
    with opened("archive", operator) as upkeep:
        upkeep.archives.rename(old, new, columns)
    typer.echo(f"The archived rows of {old} now belong to {new}.")
