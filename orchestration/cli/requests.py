"""`upkeep request`."""

from typing import Annotated

import typer

from orchestration.cli.common import (
    InLanguage,
    Json,
    KindOfIdentifier,
    Operator,
    Received,
    Yes,
    confirmed,
    opened,
    print_json,
    print_table,
    read_identifier,
)
from orchestration.cli.privacy import IdentifierArgument, shown_progress
from orchestration.cli.receipts import print_report, print_request
from orchestration.common.wording import counted
from orchestration.privacy.register import Request, RequestType
from orchestration.privacy.reply.letters import Subject

app = typer.Typer(help="The register of access and erasure requests.", no_args_is_help=True)

RequestReference = Annotated[str, typer.Argument(help="Such as REQ-1a2b3c4d5e.")]
Reason = Annotated[str, typer.Option(help="Why. It goes on the receipt, so name nobody.")]


@app.command()
def add(
    request_type: Annotated[RequestType, typer.Argument(metavar="access|erasure")],
    address: IdentifierArgument,
    kind: KindOfIdentifier = "email",
    received: Received = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Enter a request, and do nothing about it yet."""
    with opened("request", operator) as upkeep:
        _show(
            upkeep.requests.add(
                request_type, read_identifier(address), kind=kind, received=received
            ),
            as_json,
        )


@app.command()
def verify(
    reference: RequestReference,
    how: Annotated[str, typer.Option(help="Such as: replied from the account's address.")],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Note how the person's identity was checked."""
    with opened("request", operator) as upkeep:
        _show(upkeep.requests.verify(reference, how), as_json)


@app.command()
def extend(
    reference: RequestReference, reason: Reason, operator: Operator = None, as_json: Json = False
) -> None:
    """Extend a request by two months."""
    with opened("request", operator) as upkeep:
        _show(upkeep.requests.extend(reference, reason), as_json)


@app.command()
def refuse(
    reference: RequestReference, reason: Reason, operator: Operator = None, as_json: Json = False
) -> None:
    """Refuse a request that has not been carried out. This closes it."""
    with opened("request", operator) as upkeep:
        _show(upkeep.requests.refuse(reference, reason), as_json)


@app.command()
def withdraw(
    reference: RequestReference,
    reason: Reason = "",
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Note that the person has withdrawn a request. This closes it."""
    with opened("request", operator) as upkeep:
        _show(upkeep.requests.withdraw(reference, reason), as_json)


@app.command()
def confirm(
    reference: RequestReference,
    recipient: Annotated[str, typer.Argument(help="Its name in the settings.")],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Say, under your name, that a recipient has erased what it had."""
    with opened("request", operator) as upkeep:
        _show(upkeep.requests.confirm(reference, recipient), as_json)


@app.command()
def letter(
    reference: RequestReference,
    about: Annotated[
        Subject | None, typer.Option(help="Default: where the request stands.")
    ] = None,
    language: InLanguage = None,
) -> None:
    """Print the reply, for you to send."""
    with opened() as upkeep:
        typer.echo(upkeep.requests.letter(reference, about=about, language=language), nl=False)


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
def show(reference: RequestReference, as_json: Json = False) -> None:
    """Show a request's receipt. It holds no personal data."""
    with opened() as upkeep:
        _show(upkeep.requests.get(reference), as_json)


@app.command()
def accept(
    reference: RequestReference,
    reason: Reason,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Answer for the copies that an erasure has left, or for the delay that a hold causes."""
    with opened("request", operator) as upkeep:
        _show(upkeep.requests.accept(reference, reason), as_json)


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
    reference: RequestReference,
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


def _show(request: Request, as_json: bool) -> None:
    (print_json if as_json else print_request)(request)


def _line(request: Request) -> dict[str, object]:
    return {
        "reference": request.reference,
        "type": request.type,
        "state": request.state.replace("_", " "),
        "by": request.requested_by,
        "received": request.received_on,
        "entered": request.requested_at.date(),
        "due": request.due_on,
    }
