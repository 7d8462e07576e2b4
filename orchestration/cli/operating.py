"""The commands `run` and `serve`."""

from datetime import date
from typing import Annotated, Any

import typer

from orchestration.cli.common import (
    Json,
    Operator,
    by_hand,
    day_option,
    opened,
    print_json,
    print_start_of_table,
)
from orchestration.common.errors import UpkeepError
from orchestration.common.redaction import one_line
from orchestration.common.wording import listed
from orchestration.local.databases import require_existing_database
from orchestration.settings import load_settings

app = typer.Typer()
_IDS_SHOWN = 20


@app.command()
def run(
    job: Annotated[str, typer.Argument(help="`upkeep status` lists the jobs.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and change nothing.")] = False,
    partition: Annotated[date | None, day_option("--partition", "Default: the latest.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="Rows at most.")] = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Run a job now. The run appears in Dagster's history."""
    from orchestration.defs.in_process import run_job
    from orchestration.local.storage import dagster_instance

    require_existing_database(settings := load_settings())
    options = {"dry_run": dry_run, "limit": limit, "operator": by_hand(job, operator).operator}
    with dagster_instance(settings) as instance:
        ran = run_job(instance, settings, job, partition, **options)
    # A nightly job's checks run after it, but the job's own result comes first.
    result = {key: value for each in reversed(ran.results) for key, value in each.items()}
    if as_json:
        print_json({"job": job, "run_id": ran.run_id, "error": ran.error, **result})
    else:
        for each in ran.results:
            _print_result(each)
        typer.echo(f"Run: {settings.run_url(ran.run_id)}")
    if ran.error:
        raise UpkeepError(ran.error)
    raise typer.Exit(int(job == "check_compliance" and bool(result.get("checks_failed"))))


def _print_result(result: dict[str, Any]) -> None:
    totals = result.get("cut_from", {})
    typer.secho(result["summary"], bold=True)
    for name, value in result.items():
        if name == "ids" and isinstance(value, list) and value:
            typer.echo(f"Ids: {listed(value, _IDS_SHOWN, total=totals.get(name))}")
        elif name == "notes" and isinstance(value, list):
            for note in value:
                typer.echo(one_line(note))
        elif isinstance(value, list):
            print_start_of_table(_without_zero_columns(value), total=totals.get(name))
    if rest := result.get("all_ids"):
        typer.echo(f"All ids: {rest}")


def _without_zero_columns(rows: list[dict[str, object]]) -> list[dict[str, object]]:
    """With every outcome as a column, a table would not fit a terminal."""
    shown = {name for row in rows for name, value in row.items() if value != 0}
    return [{name: value for name, value in row.items() if name in shown} for row in rows]


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8800,
) -> None:
    """Serve the HTTP API and the console. It needs UPKEEP_API_TOKEN."""
    from orchestration.console import serving

    with opened() as upkeep:
        upkeep.setup.require_migrated()
    serving.serve(host, port)
