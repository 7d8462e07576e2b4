"""Commands about one person's data: lookup, erase, hold, obligations."""

import sys
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from orchestration.audit.chain import seal
from orchestration.cli.common import (
    Json,
    Operator,
    Yes,
    by_hand,
    confirmed,
    connected,
    day_option,
    print_json,
    print_table,
)
from orchestration.database import Table
from orchestration.errors import UpkeepError, UsageError
from orchestration.retention import erasure, search
from orchestration.retention.fingerprints import LOCAL_KEY_FILE
from orchestration.retention.holds import list_holds, place_hold, release_hold
from orchestration.retention.obligations import (
    Obligations,
    apply_obligations,
    export_obligations,
    parse_obligations,
)

app = typer.Typer()
holds = typer.Typer(
    help="Legal holds, which keep rules from destroying a row.", no_args_is_help=True
)
obligations = typer.Typer(help="Carry holds and erasures over a restore.", no_args_is_help=True)

Address = Annotated[
    str, typer.Argument(help="A mail address; - reads it from stdin, out of the shell's history.")
]


@app.command()
def lookup(address: Address, as_json: Json = False) -> None:
    """Find the leads of an address, pseudonymized or not."""
    with connected() as (settings, database), database.transaction(read_only=True) as tx:
        leads = search.lookup(tx, settings, _read(address))
    table = Table.reference(settings, "leads").label
    rows = [
        {"table": table, "key": lead.key, "pseudonymized": lead.pseudonymized} for lead in leads
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(rows)
        typer.echo(
            f"Next: upkeep audit show {table} {leads[0].key}" if leads else "No lead has it."
        )


@app.command()
def erase(
    address: Address, yes: Yes = False, operator: Operator = None, as_json: Json = False
) -> None:
    """Erase a person's data on request. It is previewed first, and cannot be undone."""
    address, origin = _read(address), by_hand("erase", operator)
    with connected() as (settings, database):
        if not yes:
            _print_report(
                erasure.erase(database, settings, origin, address, preview=True),
                as_json,
                "Would erase",
            )
            if not confirmed("Erase, for good?", yes=False, as_json=as_json):
                typer.echo("Nothing was changed. --yes carries it out.", err=True)
                return
        report = erasure.erase(database, settings, origin, address, preview=False)
        seal(database)
    if not settings.pseudonym_keys:
        typer.echo(
            f"Back up {settings.home / LOCAL_KEY_FILE}: erasures are matched with it.", err=True
        )
    _print_report(report, as_json)


@holds.command("add")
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


@holds.command("release")
def release(
    hold_id: Annotated[str, typer.Argument(help="From `upkeep hold list`.")],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Release a hold, and complete the erasures that waited for it."""
    origin = by_hand("hold", operator)
    with connected() as (settings, database):
        hold = release_hold(database, origin, hold_id)
        if not as_json:
            typer.echo(f"{hold.table_name} {hold.row_key} is released from hold {hold.id}.")
        report = erasure.complete_waiting(database, settings, origin)
    if as_json or report != erasure.ErasureReport():
        _print_report(report, as_json)


@holds.command("list")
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


@obligations.command("export")
def export(file: Path, as_json: Json = False) -> None:
    """Write all holds and erasures to a file. It holds no address."""
    with connected() as (_, database), database.transaction(read_only=True) as tx:
        found = export_obligations(tx)
    try:
        if file.exists():
            _require_nothing_lost(file, found)
        file.touch(mode=0o600)
        file.write_text(found.model_dump_json(indent=2), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
    if as_json:
        print_json({"holds": len(found.holds), "erasures": len(found.erasures)})
    else:
        typer.echo(f"Wrote {len(found.holds)} holds and {len(found.erasures)} erasures to {file}.")


@obligations.command("apply")
def apply(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Restore the holds in a file, and carry out its erasures again."""
    given = parse_obligations(file.read_bytes())
    with connected() as (settings, database):
        restored, report = apply_obligations(
            database, settings, by_hand("obligations", operator), given
        )
        seal(database)
    typer.echo(f"Restored {restored} holds.", err=as_json)
    _print_report(report, as_json)


def _require_nothing_lost(file: Path, found: Obligations) -> None:
    """A nightly export from a freshly restored database must not wipe out the only newer copy."""
    if file.stat().st_size and parse_obligations(file.read_bytes()).ids - found.ids:
        raise UpkeepError(
            f"{file} has entries that the database lacks; `obligations apply` it first"
        )


def _read(address: str) -> str:
    return sys.stdin.readline() if address == "-" else address


def _print_report(report: erasure.ErasureReport, as_json: bool, verb: str = "Erased") -> None:
    if as_json:
        print_json(report)
    else:
        typer.echo(f"{verb} {len(report.erased)} leads: {', '.join(report.erased) or 'none'}")
        if report.copies:
            typer.echo(f"{verb} {report.copies} of Upkeep's own copies.")
        if report.held:
            typer.echo(f"On hold, and erased once released: {', '.join(report.held)}")
        print_table(map(vars, report.not_reached), "Out of Upkeep's reach; erase these yourself:")
        if report.not_searched:
            typer.echo(f"Not searched, for lack of rights: {', '.join(report.not_searched)}")
    if report.refused:
        raise UpkeepError(
            "\n".join(f"lead {key} refused: {why}" for key, why in report.refused.items())
        )
