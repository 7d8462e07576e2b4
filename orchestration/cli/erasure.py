"""Commands about one person's data: lookup, erase."""

import sys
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
    print_json,
    print_table,
)
from orchestration.database import Table
from orchestration.errors import UpkeepError
from orchestration.retention import erasure, search
from orchestration.retention.fingerprints import LOCAL_KEY_FILE

app = typer.Typer()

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
    address, actor = _read(address), by_hand("erase", operator)
    with connected() as (settings, database):
        if not yes:
            print_report(
                erasure.erase(database, settings, actor, address, preview=True),
                as_json,
                "Would erase",
            )
            if not confirmed("Erase, for good?", yes=False, as_json=as_json):
                typer.echo("Nothing was changed. --yes carries it out.", err=True)
                return
        report = erasure.erase(database, settings, actor, address, preview=False)
        seal(database)
    if not settings.pseudonym_keys:
        typer.echo(
            f"Back up {settings.home / LOCAL_KEY_FILE}: erasures are matched with it.", err=True
        )
    print_report(report, as_json)


def _read(address: str) -> str:
    return sys.stdin.readline() if address == "-" else address


def print_report(report: erasure.ErasureReport, as_json: bool, verb: str = "Erased") -> None:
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
