"""`upkeep obligations`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestration.cli.common import (
    Json,
    Operator,
    opened,
    print_json,
)
from orchestration.cli.receipts import print_report
from orchestration.common.errors import UsageError
from orchestration.common.local_files import write_file
from orchestration.common.wording import counted, listed
from orchestration.privacy.obligations import (
    MOST_BYTES,
    Obligations,
    parse_obligations,
)
from orchestration.privacy.obligations_file import require_nothing_lost, where

app = typer.Typer(help="Carry holds and erasures over a restore.", no_args_is_help=True)


_DEFAULT = "Default: obligations.json at UPKEEP_FILES_URL, or else in UPKEEP_HOME."


@app.command("export")
def export(
    file: Annotated[Path | None, typer.Argument(help=_DEFAULT)] = None, as_json: Json = False
) -> None:
    """Write all holds and erasures to a file. An erasure's identifier is not in it."""
    with opened() as upkeep:
        found = upkeep.privacy.export_obligations() if file else upkeep.privacy.store_obligations()
    if file:
        if file.is_file() and file.stat().st_size:
            require_nothing_lost(_read(file), found, str(file))
        write_file(file, found.as_file())
    count = sum(not hold.part_of for hold in found.holds)
    if as_json:
        print_json({"holds": count, "erasures": len(found.erasures)})
    else:
        holds, erasures = counted(count, "hold"), counted(len(found.erasures), "erasure")
        typer.echo(f"Wrote {holds} and {erasures} to {file or where(upkeep.settings)}.")


@app.command("apply")
def apply(
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help=_DEFAULT)] = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Restore the holds in a file, and carry out the erasures that the database has lost."""
    given = _read(file) if file else None
    with opened("obligations", operator) as upkeep:
        restored, report = upkeep.privacy.apply_obligations(given)
        lost = upkeep.holds.lost()
    typer.echo(f"Restored {counted(restored, 'hold')}.", err=as_json)
    if lost:
        holds = counted(len(lost), "hold has", "holds have")
        typer.echo(f"{holds} no row, which stops destruction. Next: upkeep hold list", err=as_json)
    for reference, lines in report.left_alone.items():
        rows = "; ".join(f"{line.table} {listed(line.keys, 5)}" for line in lines)
        typer.echo(
            f"{reference} was finished, and these rows have its identifier again: {rows}. "
            "They are left alone. If a restore brought them back, erase that person anew.",
            err=as_json,
        )
    print_report(report, as_json)
    raise typer.Exit(int(any(each.state == "copies_remain" for each in report.requests)))


def _read(file: Path) -> Obligations:
    try:
        with file.open("rb") as content:
            return parse_obligations(content.read(MOST_BYTES + 1), str(file))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
