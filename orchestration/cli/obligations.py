"""`upkeep obligations`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestration.audit.chain import seal
from orchestration.cli.common import (
    Json,
    Operator,
    by_hand,
    connected,
    print_json,
)
from orchestration.cli.erasure import print_report
from orchestration.errors import UpkeepError, UsageError
from orchestration.retention.obligations import (
    Obligations,
    apply_obligations,
    export_obligations,
    parse_obligations,
)

app = typer.Typer(help="Carry holds and erasures over a restore.", no_args_is_help=True)


@app.command("export")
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


@app.command("apply")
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
    print_report(report, as_json)


def _require_nothing_lost(file: Path, found: Obligations) -> None:
    """A nightly export from a freshly restored database must not wipe out the only newer copy."""
    if file.stat().st_size and parse_obligations(file.read_bytes()).ids - found.ids:
        raise UpkeepError(
            f"{file} has entries that the database lacks; `obligations apply` it first"
        )
