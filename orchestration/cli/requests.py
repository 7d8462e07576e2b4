"""`upkeep request`."""

from typing import Annotated

import typer

from orchestration.cli.common import Json, Operator, Yes, confirmed, opened, print_json, print_table
from orchestration.cli.privacy import shown_progress
from orchestration.cli.receipts import print_report, print_request
from orchestration.privacy.receipts import Request
from orchestration.wording import counted

app = typer.Typer(help="The register of access and erasure requests.", no_args_is_help=True)

Reference = Annotated[str, typer.Argument(help="Such as REQ-1a2b3c4d5e.")]


@app.command("list")
def list_requests(
    unfinished: Annotated[bool, typer.Option("--open", help="Only unfinished ones.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    as_json: Json = False,
) -> None:
    """List the requests, newest first."""
    with opened() as upkeep:
        found = upkeep.requests.find(state="unfinished" if unfinished else None, limit=limit + 1)
    if as_json:
        print_json(found[:limit])
    elif found:
        print_table(map(_line, found[:limit]))
    else:
        typer.echo("No requests.")
    if len(found) > limit:
        typer.echo(f"There are more than {limit}; raise --limit.", err=True)


@app.command()
def show(reference: Reference, as_json: Json = False) -> None:
    """Show a request's receipt. It holds no personal data."""
    with opened() as upkeep:
        (print_json if as_json else print_request)(upkeep.requests.get(reference))


@app.command()
def accept(
    reference: Reference,
    reason: Annotated[str, typer.Option(help="Why. It goes on the receipt, so name nobody.")],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Answer for the copies that an erasure has left, or for the delay that a hold causes."""
    with opened("request", operator) as upkeep:
        (print_json if as_json else print_request)(upkeep.requests.accept(reference, reason))


@app.command()
def retry(operator: Operator = None, as_json: Json = False) -> None:
    """Take up every unfinished erasure again, without waiting for the night."""
    with opened("request", operator) as upkeep:
        report = upkeep.requests.retry(shown_progress())
    if not (report.requests or as_json):
        typer.echo("No erasure is unfinished.")
    print_report(report, as_json)
    raise typer.Exit(int(any(each.state == "copies_remain" for each in report.requests)))


@app.command()
def erase(
    reference: Reference,
    table: Annotated[str, typer.Argument(help="As on the receipt.")],
    keys: Annotated[list[str], typer.Argument(help="The rows that the request is about.")],
    yes: Yes = False,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Erase rows that a receipt lists as undecided. This cannot be undone."""
    question = (
        f"Erase {counted(len(keys), 'row')} of {table} and all that belongs to them, for good?"
    )
    if not confirmed(question, yes=yes, as_json=as_json):
        typer.echo("Nothing was changed. --yes carries it out.", err=True)
        return
    with opened("request", operator) as upkeep:
        report = upkeep.requests.erase_undecided(reference, table, *keys, progress=shown_progress())
    print_report(report, as_json)
    raise typer.Exit(int(report.requests[0].state == "copies_remain"))


def _line(request: Request) -> dict[str, object]:
    return {
        "reference": request.reference,
        "type": request.type,
        "state": request.state.replace("_", " "),
        "by": request.requested_by,
        "requested": request.requested_at.date(),
        "due": request.due_at.date(),
    }
