"""`upkeep audit`."""

import json
from contextlib import closing
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from orchestration.audit import chain
from orchestration.audit.records import find_records
from orchestration.cli.common import (
    Json,
    Operator,
    as_text,
    by_hand,
    connected,
    day_option,
    print_json,
)
from orchestration.database import Row
from orchestration.errors import UsageError
from orchestration.settings import Settings

app = typer.Typer(help="Read, verify and export the audit trail.", no_args_is_help=True)
_KEYS_SHOWN = 10


@app.command()
def show(
    table: Annotated[str | None, typer.Argument(help="Such as leads.")] = None,
    key: Annotated[str | None, typer.Argument(help="A row's key in that table.")] = None,
    run_id: Annotated[str | None, typer.Option("--run", help="A Dagster run's id.")] = None,
    day: Annotated[date | None, day_option("--day", "A day in the configured time zone.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 1000,
    as_json: Json = False,
) -> None:
    """Show what happened to a row, in a run, or on a day."""
    if not (table or run_id or day):
        raise UsageError("name a table and a key, or --run, or --day")
    with connected() as (settings, database):
        chain.seal(database)
        since, until = settings.day_bounds(day, day) if day else (None, None)
        with database.transaction(read_only=True) as tx:
            found = find_records(tx, table=table, key=key, run_id=run_id, since=since, until=until)
            with closing(found):
                records = list(islice(found, limit + 1))
    # A batch's other keys are other people's business.
    shown = [record._replace(keys=[key]) if key else record for record in records[:limit]]
    if as_json:
        links = [record.run_id and settings.run_url(record.run_id) for record in shown]
        print_json([r._asdict() | {"run_url": url} for r, url in zip(shown, links, strict=True)])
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
    with connected() as (settings, database):
        anchors = [*map(chain.Link.parse, heads or []), *_noted_heads(settings)]
        chain.seal(database)
        verdict = chain.verify(database, anchors)
        if accept_loss and verdict.lost_anchors:
            origin = by_hand("audit", operator)
            chain.acknowledge_loss(database, origin, verdict.lost_anchors, accept_loss)
            chain.seal(database)
            verdict = chain.verify(database, anchors)
    if as_json:
        print_json(vars(verdict) | {"holds": not verdict.problems, "head": str(verdict.head)})
    elif verdict.problems:
        typer.echo("\n  ".join(["The chain does not hold:", *verdict.problems]))
    else:
        typer.echo(f"The chain holds: {verdict.records} records, {verdict.anchors} noted heads.")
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
    from orchestration.audit.export import write_report
    from orchestration.audit.report import build_report

    with connected() as (settings, database):
        with database.transaction(read_only=True) as tx:
            report = build_report(tx, settings, first, min(last or date.max, settings.today()))
        chain.seal(database)
        paths = write_report(
            report, chain.verify(database, _noted_heads(settings)), settings, folder
        )
    if as_json:
        print_json(paths)
    else:
        typer.echo("\n".join(map(str, paths)))


def _noted_heads(settings: Settings) -> list[chain.Link]:
    from orchestration.defs.conventions import noted_heads
    from orchestration.local.storage import dagster_instance

    with dagster_instance(settings) as instance:
        return noted_heads(instance)


def _worded(record: Row, settings: Settings) -> str:
    more = f" and {len(record.keys) - _KEYS_SHOWN} more" if len(record.keys) > _KEYS_SHOWN else ""
    rows = f" {record.table_name} {as_text(record.keys[:_KEYS_SHOWN])}{more}" if record.keys else ""
    facts = {
        "by": record.operator,
        "settings": record.settings and json.dumps(record.settings, ensure_ascii=False),
        "details": record.details and json.dumps(record.details, ensure_ascii=False),
        "run": record.run_id and settings.run_url(record.run_id),
    }
    head = f"#{record.number}  {as_text(record.at)}  {record.job}: {record.action}{rows}"
    return "\n".join(
        [head, *(f"    {name}: {as_text(fact)}" for name, fact in facts.items() if fact)]
    )
