"""`upkeep hold`."""

from datetime import date
from typing import Annotated

import typer

from orchestration.cli.common import (
    Json,
    Operator,
    by_hand,
    connected,
    day_option,
    print_json,
    print_table,
)
from orchestration.cli.erasure import print_report
from orchestration.retention import erasure
from orchestration.retention.holds import list_holds, place_hold, release_hold

app = typer.Typer(help="Legal holds, which keep rules from destroying a row.", no_args_is_help=True)


@app.command("add")
def add_hold(
    table: Annotated[str, typer.Argument(help="Such as leads, or schema.table.")],
    key: Annotated[str, typer.Argument(help="The row's key.")],
    reason: Annotated[str, typer.Option(help="Why, such as a case number.")],
    until: Annotated[date | None, day_option("--until", "The hold's last day.")] = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Put a row on hold."""
    with connected() as (settings, database):
        ends_at = settings.day_bounds(until, until)[1] if until else None
        hold = place_hold(
            database, settings, by_hand("hold", operator), table, key, reason, ends_at
        )
    if as_json:
        print_json(hold._asdict())
    else:
        typer.echo(f"{hold.table_name} {hold.row_key} is on hold {hold.id}.")


@app.command("release")
def release(
    hold_id: Annotated[str, typer.Argument(help="From `upkeep hold list`.")],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Release a hold, and complete the erasures that waited for it."""
    actor = by_hand("hold", operator)
    with connected() as (settings, database):
        hold = release_hold(database, actor, hold_id)
        if not as_json:
            typer.echo(f"{hold.table_name} {hold.row_key} is released from hold {hold.id}.")
        report = erasure.complete_waiting(database, settings, actor)
    if as_json or report != erasure.ErasureReport():
        print_report(report, as_json)


@app.command("list")
def show_holds(
    ended_too: Annotated[bool, typer.Option("--all", help="Released and ended ones too.")] = False,
    as_json: Json = False,
) -> None:
    """List the holds in force."""
    with connected() as (_, database), database.transaction(read_only=True) as tx:
        rows = [row._asdict() for row in list_holds(tx, ended_too=ended_too)]
    if as_json:
        print_json(rows)
    elif rows:
        shown = ("id", "table_name", "row_key", "reason", "placed_by", "ends_at", "active")
        print_table({name: row[name] for name in shown} for row in rows)
    else:
        typer.echo("No holds.")
