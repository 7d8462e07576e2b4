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
from orchestration.errors import UpkeepError, UsageError
from orchestration.privacy.obligations import (
    Obligations,
    parse_obligations,
)
from orchestration.wording import counted

app = typer.Typer(help="Carry holds and erasures over a restore.", no_args_is_help=True)


@app.command("export")
def export(file: Path, as_json: Json = False) -> None:
    """Write all holds and erasures to a file. It holds no address."""
    with opened() as upkeep:
        found = upkeep.privacy.export_obligations()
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
        holds, erasures = counted(len(found.holds), "hold"), counted(len(found.erasures), "erasure")
        typer.echo(f"Wrote {holds} and {erasures} to {file}.")


@app.command("apply")
def apply(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Restore the holds in a file, and carry out its erasures again."""
    given = parse_obligations(file.read_bytes())
    with opened("obligations", operator) as upkeep:
        restored, report = upkeep.privacy.apply_obligations(given)
    typer.echo(f"Restored {counted(restored, 'hold')}.", err=as_json)
    print_report(report, as_json)


def _require_nothing_lost(file: Path, found: Obligations) -> None:
    """A nightly export from a freshly restored database must not wipe out the only newer copy."""
    if file.stat().st_size and parse_obligations(file.read_bytes()).ids - found.ids:
        raise UpkeepError(
            f"{file} has entries that the database lacks; `obligations apply` it first"
        )
