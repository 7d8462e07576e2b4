"""Prints requests and their receipts."""

import typer

from orchestration.cli.common import as_text, print_json, print_table
from orchestration.common.errors import UpkeepError
from orchestration.common.wording import counted, listed
from orchestration.privacy.progress import ErasureReport
from orchestration.privacy.receipts import MOST_KEYS, Receipt
from orchestration.privacy.register import Request

_STATES = {
    "open": "The search for further copies has not finished. Next: upkeep request retry",
    "held": "It stays open, and is completed when the hold ends.",
    "refused": "It stays open. Remove the cause, then: upkeep request retry",
    "copies_remain": (
        "It stays open while their data may remain in {places}.\n"
        "Complete the map (upkeep discover) or remove the data, then: upkeep request retry\n"
        "Or answer for them: upkeep request accept {reference} --reason …"
    ),
    "entered": "Nothing has been done yet. Next: upkeep {command} with the same identifier",
    "proposed": "It waits for a second person, in the console.",
    "declined": "A second person has declined it. It stays open: propose it again, or refuse it.",
    "unconfirmed": (
        "It stays open until its files are removed and each recipient has confirmed.\n"
        "Upkeep goes on trying. For a recipient: upkeep request confirm {reference} NAME"
    ),
    "done": "It is complete.",
    "rejected": "It was refused. The reply: upkeep request letter {reference}",
    "withdrawn": "It was withdrawn.",
}
_NOT_SEARCHED = (
    "It stays open, because not everything could be searched.\n"
    "Remove the cause, then: upkeep request retry\n"
    "Or answer for it: upkeep request accept {reference} --reason …"
)
_NOT_IN_THE_FILE = (
    "It stays open, because the file may lack their data in {places}.\n"
    "Complete the map, the grants or the files, and ask again, which goes on with this request.\n"
    "Or answer for it: upkeep request accept {reference} --reason …"
)
_ASK_AGAIN = "It stays open. Ask again for the same identifier, which goes on with this request."
_UNDECIDED = (
    "Upkeep cannot tell whether the undecided rows are those that the request is about.\n"
    "Erase those that are: upkeep request erase {reference} TABLE KEY…\n"
    "Then answer for what is left in {places}: upkeep request accept {reference} --reason …"
)


def print_receipt(receipt: Receipt, *, preview: bool = False, causes: bool = True) -> None:
    print_table(
        {
            "what": "would be " * (preview and what not in ("candidate", "waiting")) + what,
            "where": line.place,
            "rows": "" if what == "left out" else line.rows,
            "keys": listed(line.keys, 5, total=line.rows if len(line.keys) == MOST_KEYS else None),
            "note": "" if what == "refused" else line.note,
        }
        for what, line in receipt.lines
    )
    for cause in dict.fromkeys(line.note for line in receipt.refused if causes):
        typer.echo("\n".join(map(as_text, cause.splitlines())))
    if receipt.found_nobody:
        typer.echo("Nobody found: no table of the data map has this identifier.")
    if receipt.own_copies:
        copies = counted(receipt.own_copies, "copy", "copies")
        typer.echo(f"{'Would blank' if preview else 'Blanked'} {copies} in Upkeep's own tables.")
    if receipt.not_searched:
        typer.echo("\n  ".join(["Could not be searched:", *receipt.not_searched]))
    for asked in receipt.recipients:
        state = (
            "would be asked" if preview and asked.is_missing else asked.words + "," * bool(asked.at)
        )
        typer.echo(as_text(f"Recipient {asked.recipient}: {state} {as_text(asked.at)}").rstrip())
    for each in receipt.accepted:
        places = ", ".join(each.places)
        typer.echo(as_text(f"{each.by} accepted {places} on {each.at:%Y-%m-%d}: {each.reason}"))


def print_request(request: Request, *, causes: bool = True) -> None:
    typer.secho(
        as_text(f"{request.reference}: {request.type} requested by {request.requested_by} on ")
        + f"{request.requested_at:%Y-%m-%d}, "
        + (f"received on {request.received_on}, " if request.received_on else "")
        + f"due on {request.due_on}",
        bold=True,
    )
    for step in request.decisions:
        done = f"{step.words} by {step.by} on {step.at:%Y-%m-%d}"
        typer.echo(as_text(f"{done}: {step.text}" if step.text else done))
    if request.has_receipt:
        print_receipt(request.receipt, causes=causes)
    places = listed(
        [
            p
            for p in request.receipt.unaccepted
            if p not in request.receipt.not_searched or request.type == "access"
        ]
    )
    command = "erase" if request.type == "erasure" else "access"
    advice = _advice(request, bool(places))
    typer.echo(advice.format(places=places, reference=request.reference, command=command))


def _advice(request: Request, has_places: bool) -> str:
    receipt = request.receipt
    is_undecided = any(line.place in receipt.unaccepted for line in receipt.undecided)
    if request.state == "refused" and (request.type == "access" or receipt.candidates):
        return _ASK_AGAIN
    if request.state == "copies_remain" and request.type == "access":
        return _NOT_IN_THE_FILE
    if request.state == "copies_remain" and is_undecided:
        return _UNDECIDED
    if request.state == "copies_remain" and not has_places:
        return _NOT_SEARCHED
    return _STATES[request.state]


def print_report(report: ErasureReport, as_json: bool) -> None:
    """Fails, with the cause, if an erasure was refused."""
    if as_json:
        print_json(report)
    else:
        for request in report.requests:
            print_request(request, causes=False)
    refused = [
        f"{request.reference} was refused: {request.receipt.refused[0].note}"
        for request in report.requests
        if request.state == "refused"
    ]
    if refused:
        raise UpkeepError("\n".join(refused))
