"""`upkeep dispatch`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from orchestration.cli.common import Json, Operator, as_text, opened, print_json, print_table
from orchestration.common.wording import counted
from orchestration.delivery.webhooks.attempts import LoggedAttempt

app = typer.Typer(
    help="Look at dispatches that are failing but not yet dead, and retry them.",
    no_args_is_help=True,
)
OfTarget = Annotated[str | None, typer.Option(help="The rows of this target_workflow.")]


@app.command("list")
def list_dispatches(
    target: OfTarget = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    as_json: Json = False,
) -> None:
    """List the unresolved rows that have no dead letter, oldest first."""
    with opened() as upkeep:
        found, total = upkeep.dispatches.find(target, limit)
    if as_json:
        return print_json({"data": found, "total": total})
    print_table(
        {
            "id": each.id,
            "target": each.target,
            "state": each.state,
            "attempts": f"{each.attempt_count}/{each.max_attempts}",
            "status": each.last_status,
        }
        for each in found
    )
    shown = f"{len(found):,} of {counted(total, 'dispatch', 'dispatches')}."
    return typer.echo(shown if total else "No dispatch is failing.")


@app.command()
def show(
    dispatch_id: Annotated[str, typer.Argument(help="The row's id.")], as_json: Json = False
) -> None:
    """Show a row with each request that Upkeep made for it."""
    with opened() as upkeep:
        found = upkeep.dispatches.get(dispatch_id)
        attempts = upkeep.dispatches.attempts(found.id)
    if as_json:
        return print_json({"data": found, "attempts": attempts})
    for name, value in vars(found).items():
        if value is not None:
            typer.echo(f"{name.replace('_', ' '):16}{as_text(value)}")
    return print_attempts(attempts)


@app.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(help="Or choose with --target.")] = None,
    target: OfTarget = None,
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Make rows due now, without waiting for their next attempt."""
    with opened("dispatch", operator) as upkeep:
        done = upkeep.dispatches.retry(ids or (), target=target)
    if as_json:
        return print_json(done)
    typer.echo(f"Made {counted(len(done.made_due), 'dispatch', 'dispatches')} due now.")
    if done.already_due:
        typer.echo(f"Already due: {len(done.already_due):,}.")
    for name in done.paused_targets:
        typer.echo(f"{as_text(name)} is paused; see `upkeep target show`.")
    return None


def print_attempts(attempts: Sequence[LoggedAttempt]) -> None:
    print_table(
        {
            "attempt": each.attempt,
            "at": each.at,
            "outcome": each.outcome,
            "ms": each.duration_ms,
            "result": each.error or f"HTTP {each.http_status}",
            "run": each.run_id and each.run_id[:8],
        }
        for each in attempts
    )
    if answers := [each.answer for each in attempts if each.answer]:
        typer.echo(f"Last answer kept: {as_text(answers[-1])}")
