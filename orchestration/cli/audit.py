"""`upkeep audit`."""

import json
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from orchestration.audit.records import Record
from orchestration.cli.common import (
    Json,
    Operator,
    as_text,
    day_option,
    opened,
    print_json,
)
from orchestration.common.wording import counted, listed
from orchestration.settings import Settings

app = typer.Typer(help="Read, verify and export the audit trail.", no_args_is_help=True)


@app.command()
def show(
    table: Annotated[str | None, typer.Argument(help="Such as leads.")] = None,
    key: Annotated[str | None, typer.Argument(help="A row's key in that table.")] = None,
    run_id: Annotated[
        str | None, typer.Option("--run", help="A Dagster run's id, or its start.")
    ] = None,
    day: Annotated[date | None, day_option("--day", "A day in the configured time zone.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 1000,
    as_json: Json = False,
) -> None:
    """Show what happened to a row, in a run, or on a day."""
    with opened() as upkeep:
        records = upkeep.audit.find(table, key, run_id=run_id, day=day, limit=limit + 1)
    shown, settings = records[:limit], upkeep.settings
    if as_json:
        print_json([vars(r) | {"run_url": r.run_id and settings.run_url(r.run_id)} for r in shown])
    else:
        typer.echo("\n".join(_worded(record, settings) for record in shown) or "No records.")
    if len(records) > limit:
        typer.echo(f"There are more than {limit}; raise --limit.", err=True)


@app.command()
def verify(
    heads: Annotated[
        list[str] | None, typer.Option("--head", help="A head that you noted earlier.")
    ] = None,
    accept_loss: Annotated[
        str | None,
        typer.Option(metavar="REASON", help="After a restore: put the lost heads on record."),
    ] = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Check that no record was changed, removed or moved, and no tail cut off."""
    with opened("audit" if accept_loss else "", operator) as upkeep:
        verdict = upkeep.audit.verify(heads or (), accept_loss=accept_loss)
    if as_json:
        print_json(vars(verdict) | {"holds": not verdict.problems, "head": str(verdict.head)})
    elif verdict.problems:
        typer.echo("\n  ".join(["The chain does not hold:", *verdict.problems]))
    else:
        records, noted = counted(verdict.records, "record"), counted(verdict.anchors, "noted head")
        typer.echo(f"The chain holds: {records}, {noted}.")
        if verdict.acknowledged_losses:
            typer.echo(f"{verdict.acknowledged_losses} of those heads are on record as lost.")
        typer.echo(f"Head: {verdict.head}")
    raise typer.Exit(int(bool(verdict.problems)))


@app.command()
def export(
    first: Annotated[date, day_option("--from", "The first day.")],
    last: Annotated[date | None, day_option("--to", "The last day. Default: today.")] = None,
    folder: Annotated[Path, typer.Option("--out", help="The folder to write to.")] = Path(),
    as_json: Json = False,
) -> None:
    """Write the report for a range of days, as one HTML page and as CSV."""
    with opened() as upkeep:
        paths = upkeep.audit.export(first, last, folder)
    if as_json:
        print_json(paths)
    else:
        typer.echo("\n".join(map(str, paths)))


def _worded(record: Record, settings: Settings) -> str:
    rows = f" {record.table_name} {as_text(listed(record.keys))}" if record.keys else ""
    facts = {
        "by": record.operator and f"{record.operator} ({record.authentication})",
        "settings": record.settings and json.dumps(record.settings, ensure_ascii=False),
        "details": record.details and json.dumps(record.details, ensure_ascii=False),
        "run": record.run_id and settings.run_url(record.run_id),
    }
    head = f"#{record.number}  {as_text(record.at)}  {record.job}: {record.action}{rows}"
    return "\n".join(
        [head, *(f"    {name}: {as_text(fact)}" for name, fact in facts.items() if fact)]
    )
