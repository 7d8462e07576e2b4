"""`upkeep hold`."""

from datetime import date
from typing import Annotated

import typer

from orchestration.cli.common import (
    Json,
    KindOfIdentifier,
    Operator,
    day_option,
    opened,
    print_json,
    print_table,
    read_identifier,
)
from orchestration.cli.receipts import print_receipt, print_report
from orchestration.common.errors import UsageError
from orchestration.common.wording import listed
from orchestration.data_map.holds.register import Hold
from orchestration.privacy.register import Request

app = typer.Typer(help="Legal holds, which keep rules and erasures away.", no_args_is_help=True)


@app.command()
def add(
    reason: Annotated[str, typer.Option(help="Why, such as a case number.")],
    table: Annotated[str | None, typer.Argument(help="Such as leads, or schema.table.")] = None,
    key: Annotated[str | None, typer.Argument(help="The row's key; 1,2 for two columns.")] = None,
    person: Annotated[str | None, typer.Option(help="Or an identifier; - is stdin.")] = None,
    kind: KindOfIdentifier = "email",
    until: Annotated[date | None, day_option("--until", "The hold's last day.")] = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Put a row or a person on hold, with all that belongs to them."""
    with opened("hold", operator) as upkeep:
        if person and not table:
            holds = upkeep.holds.place_on_person(
                read_identifier(person), reason, kind=kind, until=until
            )
        elif table and key is not None and not person:
            holds = [upkeep.holds.place(table, key, reason, until=until)]
        else:
            raise UsageError("name a table and a key, or else --person")
    if as_json:
        print_json(holds if person else holds[0])
    else:
        _print_placed(holds)


@app.command()
def move(
    which: Annotated[str, typer.Argument(help="A hold's id, or the table that holds were put on.")],
    table: Annotated[str, typer.Argument(help="The table that has the row now.")],
    key: Annotated[str | None, typer.Argument(help="The row's key now, if it has changed.")] = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Point holds that have lost their rows at where those are now."""
    with opened("hold", operator) as upkeep:
        (print_json if as_json else _print_placed)(upkeep.holds.move(which, table, key))


@app.command()
def release(
    hold_id: Annotated[str, typer.Argument(help="From `upkeep hold list`.")],
    preview: Annotated[
        bool, typer.Option("--preview", help="Only say what it would erase.")
    ] = False,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Release a hold, and complete the erasures that waited for it."""
    with opened("hold", operator) as upkeep:
        if preview:
            return _print_preview(upkeep.holds.preview_release(hold_id)[1], as_json)
        hold, report = upkeep.holds.release(hold_id)
    if not as_json:
        typer.echo(f"{hold.row} is released from hold {hold.id}.")
    return print_report(report, as_json)


@app.command("list")
def list_holds(
    ended_too: Annotated[bool, typer.Option("--all", help="Released and ended ones too.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="In the table; --json has all.")] = 200,
    as_json: Json = False,
) -> None:
    """List the holds in force. Those that have lost their row come first."""
    with opened() as upkeep:
        holds, lost = upkeep.holds.find(ended_too=ended_too), upkeep.holds.lost()
    if as_json:
        return print_json([vars(hold) | {"lost": lost.get(str(hold.id))} for hold in holds])
    holds.sort(key=lambda hold: str(hold.id) not in lost)
    print_table(_line(hold, lost.get(str(hold.id))) for hold in holds[:limit])
    if lost:
        typer.echo(
            "No row that a lost hold may cover is destroyed. Next: upkeep hold move, or release"
        )
    return typer.echo(
        f"Shown: {min(len(holds), limit):,} of {len(holds):,}." if holds else "No holds."
    )


def _line(hold: Hold, lost: str | None) -> dict[str, object]:
    shown = ("id", "table_name", "row_key", "reason", "placed_by", "ends_at")
    state = f"lost: {lost}" if lost else "active" if hold.active else "ended"
    key = f"by {hold.row_key}: {listed(hold.rows, 5)}" if hold.rows else hold.row_key
    return {name: getattr(hold, name) for name in shown} | {"row_key": key, "state": state}


def _print_preview(requests: list[Request], as_json: bool) -> None:
    if as_json:
        return print_json(requests)
    for request in requests:
        typer.echo(f"{request.reference} would go on:")
        print_receipt(request.receipt, preview=True)
    return typer.echo(
        "Nothing was changed." if requests else "No erasure waits for this hold alone."
    )


def _print_placed(holds: list[Hold]) -> None:
    for hold in holds:
        typer.echo(f"{hold.row} is on hold {hold.id}.")
