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
from orchestration.errors import UsageError
from orchestration.privacy.obligations import (
    Obligations,
    parse_obligations,
)
from orchestration.privacy.obligations_file import require_nothing_lost
from orchestration.settings import Settings
from orchestration.wording import counted

app = typer.Typer(help="Carry holds and erasures over a restore.", no_args_is_help=True)


_DEFAULT = "Default: obligations.json at UPKEEP_FILES_URL."


@app.command("export")
def export(
    file: Annotated[Path | None, typer.Argument(help=_DEFAULT)] = None, as_json: Json = False
) -> None:
    """Write all holds and erasures to a file. It holds no identifier."""
    with opened() as upkeep:
        _require_a_place(upkeep.settings, file)
        found = upkeep.privacy.export_obligations() if file else upkeep.privacy.store_obligations()
    if file:
        _write(file, found)
    if as_json:
        print_json({"holds": len(found.holds), "erasures": len(found.erasures)})
    else:
        holds, erasures = counted(len(found.holds), "hold"), counted(len(found.erasures), "erasure")
        typer.echo(f"Wrote {holds} and {erasures} to {file or 'UPKEEP_FILES_URL'}.")


@app.command("apply")
def apply(
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help=_DEFAULT)] = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Restore the holds in a file, and carry out its erasures again."""
    given = parse_obligations(file.read_bytes()) if file else None
    with opened("obligations", operator) as upkeep:
        _require_a_place(upkeep.settings, file)
        restored, report = upkeep.privacy.apply_obligations(given)
    typer.echo(f"Restored {counted(restored, 'hold')}.", err=as_json)
    print_report(report, as_json)


def _require_a_place(settings: Settings, file: Path | None) -> None:
    if not (file or settings.files_url):
        raise UsageError("name a file, or set UPKEEP_FILES_URL")


def _write(file: Path, found: Obligations) -> None:
    try:
        if file.exists() and file.stat().st_size:
            require_nothing_lost(parse_obligations(file.read_bytes()), found, str(file))
        file.touch(mode=0o600)
        file.write_text(found.model_dump_json(indent=2), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
