"""`upkeep target`."""

from typing import Annotated

import typer

from orchestration.cli.common import (
    Json,
    Operator,
    as_text,
    opened,
    print_json,
    print_start_of_table,
)
from orchestration.common.wording import counted
from orchestration.delivery.webhooks.targets import Target

app = typer.Typer(
    help="Look at the targets of dispatches, and pause or resume them.", no_args_is_help=True
)
TargetName = Annotated[str, typer.Argument(help="A value of the rows' target_workflow.")]


@app.command("list")
def list_targets(as_json: Json = False) -> None:
    """List the targets, those that are paused first."""
    with opened() as upkeep:
        found = upkeep.targets.all()
    if as_json:
        return print_json({"data": found})
    print_start_of_table(
        {
            "target": each.name,
            "state": each.state.replace("_", " "),
            "due": f"{each.backlog:,}",
            "dead": f"{each.open_dead_letters:,}",
            "success": "" if each.success_rate is None else f"{each.success_rate:.0%}",
            "last_cause": each.pauses[0].cause if each.pauses else each.last_cause,
        }
        for each in found
    )
    return typer.echo(f"{counted(len(found), 'target')}.")


@app.command()
def show(name: TargetName, as_json: Json = False) -> None:
    """Show a target's backlog, success rate, latency and last cause of failure."""
    with opened() as upkeep:
        target = upkeep.targets.get(name)
    if as_json:
        return print_json({"data": target})
    for label, text in _facts(target).items():
        typer.echo(f"{label + ':':16}{as_text(text)}")
    return None


@app.command()
def pause(
    name: TargetName,
    reason: Annotated[str, typer.Option(help="Why, for whoever finds it paused.")],
    operator: Operator = None,
    as_json: Json = False,
) -> None:
    """Send nothing to a target until it is resumed. Its rows wait, and are never given up."""
    with opened("target", operator) as upkeep:
        target = upkeep.targets.pause(name, reason)
    _report(target, as_json, "is paused. Requests in flight will finish")


@app.command()
def resume(name: TargetName, operator: Operator = None, as_json: Json = False) -> None:
    """End a target's pause, whether a person or its failures caused it."""
    with opened("target", operator) as upkeep:
        target = upkeep.targets.resume(name)
    _report(target, as_json, f"is resumed, with {counted(target.backlog, 'row')} due")


@app.command()
def probe(name: TargetName, operator: Operator = None, as_json: Json = False) -> None:
    """Try one row of a paused target now. If it goes through, the target resumes."""
    with opened("target", operator) as upkeep:
        target = upkeep.targets.probe(name)
    _report(
        target,
        as_json,
        "is due for a probe. Dagster sends it within seconds, as does `upkeep run "
        "retry_dispatches`; `upkeep target show` then has the result",
    )


def _report(target: Target, as_json: bool, what_happened: str) -> None:
    if as_json:
        print_json({"data": target})
    else:
        typer.echo(f"{as_text(target.name)} {what_happened}.")


def _facts(target: Target) -> dict[str, str]:
    age = f", the oldest for {target.oldest_due_seconds:,.0f} s" if target.backlog else ""
    facts = {
        "Target": target.name,
        "State": target.state.replace("_", " "),
        "Backlog": f"{counted(target.backlog, 'row')} due{age}",
        "Scheduled": counted(target.scheduled, "row"),
        "Dead letters": f"{target.open_dead_letters:,} open",
        "Last 24 hours": counted(target.requests, "request"),
    }
    if target.success_rate is not None:
        facts["Success rate"] = f"{target.success_rate:.1%}"
        facts["Latency"] = f"median {target.median_ms:,} ms, 95th percentile {target.p95_ms:,} ms"
    if target.last_cause:
        facts["Last cause"] = f"{target.last_cause}, at {as_text(target.last_failure_at)}"
    for number, each in enumerate(target.pauses, start=1):
        where = f"on {each.receiver}" if each.receiver else f"by {each.paused_by}"
        probe = f"; next probe at {as_text(each.next_probe_at)}" if each.next_probe_at else ""
        label = f"Pause {number}" if len(target.pauses) > 1 else "Pause"
        facts[label] = f"{where} since {as_text(each.paused_at)}: {each.cause}{probe}"
    return facts
