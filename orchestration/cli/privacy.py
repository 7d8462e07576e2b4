"""Commands about personal data: lookup, access, erase, scrub-again."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Annotated

import typer

from orchestration.audit.hashing_keys import LOCAL_KEY_FILE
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
    print_start_of_table,
    read_identifier,
)
from orchestration.cli.receipts import print_receipt, print_report, print_request
from orchestration.common.errors import UpkeepError, UsageError
from orchestration.common.wording import counted, listed
from orchestration.privacy.access_rows import Undecided
from orchestration.privacy.candidates import ALL
from orchestration.privacy.progress import ErasureReport, Progress
from orchestration.privacy.receipts import ARCHIVED

app = typer.Typer()

IdentifierArgument = Annotated[
    str, typer.Argument(help="An identifier; - reads it from stdin, out of the shell's history.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TABLE:KEY", help="If several people have the identifier, a row that is meant."
    ),
]
All = Annotated[bool, typer.Option("--all", help="All rows with the identifier are the person's.")]
Entered = Annotated[
    str | None,
    typer.Option(
        "--request", metavar="REFERENCE", help="If it was entered under another identifier."
    ),
]


@app.command()
def lookup(
    address: IdentifierArgument, kind: KindOfIdentifier = "email", as_json: Json = False
) -> None:
    """Find the rows that have an identifier, pseudonymized or not, or a masked key."""
    with opened() as upkeep:
        found = upkeep.privacy.look_up(read_identifier(address), kind=kind)
    rows = [{"table": m.table, "key": m.key, "pseudonymized": m.pseudonymized} for m in found]
    if as_json:
        return print_json(rows)
    print_start_of_table(rows)
    if not found:
        return typer.echo("Nobody found.")
    first = shlex.join([found[0].table.removesuffix(ARCHIVED), found[0].key])
    return typer.echo(f"Next: upkeep audit show {first}")


@app.command()
def access(
    address: IdentifierArgument,
    file: Annotated[Path, typer.Option("--out", help="The ZIP file to write.", dir_okay=False)],
    kind: KindOfIdentifier = "email",
    undecided: Annotated[
        Undecided, typer.Option(help="What to do with archived rows that may be somebody else's.")
    ] = "ask",
    only: Only = None,
    take_all: All = False,
    preview: Annotated[
        bool, typer.Option("--preview", help="Write a draft to read, and register nothing.")
    ] = False,
    withhold: Annotated[
        list[str] | None, typer.Option(metavar="TABLE:KEY", help="A row to keep out of the file.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Why rows are withheld. The person reads it.")] = "",
    language: InLanguage = None,
    received: Received = None,
    entered: Entered = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Write a copy of a person's data: a page to read, JSON, CSV and their files."""
    with _new_file(file) as out, opened("access", operator) as upkeep:
        request = upkeep.privacy.write_access(
            read_identifier(address),
            out,
            kind=kind,
            undecided=undecided,
            only=_choice(only, take_all),
            withhold=withhold or (),
            reason=reason,
            language=language,
            preview=preview,
            received=received,
            request=entered,
            progress=shown_progress(),
        )
    if as_json:
        print_json({"file": file, "request": request})
    elif preview:
        print_receipt(request.receipt, preview=True)
        typer.echo(f"Wrote a draft to {file}. Read index.html in it, and then delete it.")
    else:
        print_request(request)
        typer.echo(f"Wrote {file}. It holds personal data: hand it over safely, then delete it.")
    raise typer.Exit(int(not preview and request.state != "done"))


@app.command()
def erase(
    address: IdentifierArgument,
    kind: KindOfIdentifier = "email",
    only: Only = None,
    take_all: All = False,
    received: Received = None,
    entered: Entered = None,
    yes: Yes = False,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Erase a person's data on request. It is previewed first, and cannot be undone."""
    address = read_identifier(address)
    with opened("erase", operator) as upkeep:
        carry_out = partial(
            upkeep.privacy.erase,
            address,
            kind=kind,
            only=_choice(only, take_all),
            received=received,
            request=entered,
        )
        if not yes:
            progress = Progress(searching=_now_and_then())
            _print_preview(tried := carry_out(preview=True, progress=progress), as_json)
            if tried.requests[0].state == "refused":
                typer.echo("Nothing was changed. --yes registers it all the same.", err=True)
                return
            if not confirmed("Erase, for good?", yes=False, as_json=as_json):
                typer.echo("Nothing was changed. --yes carries it out.", err=True)
                return
        report = carry_out(progress=shown_progress())
    if not upkeep.settings.pseudonym_keys:
        key_file = upkeep.settings.home / LOCAL_KEY_FILE
        typer.echo(f"Back up {key_file}: erasures are matched with it.", err=True)
    print_report(report, as_json)
    raise typer.Exit(int(report.requests[0].state == "copies_remain"))


@app.command()
def scrub_again(yes: Yes = False, operator: Operator = None, as_json: Json = False) -> None:
    """Remove personal data that is found on leads which are already pseudonymized."""
    with opened("scrub_again", operator) as upkeep:
        report, verb = upkeep.rules.scrub_again(dry_run=True), "Would scrub"
        question = f"Scrub {counted(report.done, 'lead')} again, for good?"
        if report.done + report.refused and confirmed(question, yes=yes, as_json=as_json):
            report, verb = upkeep.rules.scrub_again(), "Scrubbed"
        elif report.done:
            typer.echo("Nothing was changed. --yes carries it out.", err=True)
    if as_json:
        print_json({"preview": verb != "Scrubbed", **report.counts, "ids": report.ids})
    else:
        typer.echo(f"{verb} {counted(report.done, 'lead')} again: {listed(report.ids) or 'none'}")
        print_start_of_table({"left": key, "reason": why} for key, why in report.waiting.items())
    if report.refusals:
        raise UpkeepError(
            "\n".join(f"lead {key} refused: {why}" for key, why in report.refusals.items())
        )


@contextmanager
def _new_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner may read. After an error, no part of the file is left."""
    try:
        path.touch(mode=0o600, exist_ok=False)
        file = path.open("wb")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield file
    except BaseException:
        path.unlink()
        raise
    finally:
        with suppress(OSError):  # the core has flushed it, or has named this error already
            file.close()


def _choice(only: list[str] | None, take_all: bool) -> list[str]:
    return [*(only or ()), *([ALL] if take_all else ())]


def _print_preview(report: ErasureReport, as_json: bool) -> None:
    if as_json:
        return print_json(report)
    print_receipt(report.requests[0].receipt, preview=True)
    if tables := report.reached_by_triggers:
        typer.echo(f"Triggers or foreign keys would also change {listed(tables)}.")
    return None


def _erased(report: ErasureReport) -> None:
    rows = sum(line.rows for request in report.requests for line in request.receipt.erased)
    typer.echo(f"{counted(rows, 'row')} erased so far. Now looking for stray copies.", err=True)


def _now_and_then() -> Callable[[str], None]:
    """Most tables take no time, and a line for each would bury the result."""
    next_line = 0.0

    def searching(place: str) -> None:
        nonlocal next_line
        if time.monotonic() >= next_line:
            typer.echo(f"  searching {place} …", err=True)
            next_line = time.monotonic() + 2

    return searching


def shown_progress() -> Progress:
    return Progress(_erased, _now_and_then())
