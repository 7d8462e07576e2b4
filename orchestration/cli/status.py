"""`upkeep status`, which needs neither Dagster nor any service but the database."""

import typer

from orchestration.cli.common import Json, opened, print_json, print_start_of_table
from orchestration.health.status import Status
from orchestration.local.running import other_jobs_in_force
from orchestration.settings import Settings

app = typer.Typer()


@app.command()
def status(as_json: Json = False) -> None:
    """Show the daemon, backlog, paused targets, dead letters and each job's last success."""
    with opened() as upkeep:
        found = upkeep.status()
    if as_json:
        print_json(found)
    else:
        _print_status(found, upkeep.settings)
    if difference := other_jobs_in_force(upkeep.settings):
        typer.echo(f"{difference}. A restart applies the settings shown here.", err=as_json)


def _print_status(found: Status, settings: Settings) -> None:
    def counted(counts: dict[str, int]) -> str:
        return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "none"

    due = "no table, or switched off" if found.dispatches_due is None else found.dispatches_due
    age = f", the oldest for {found.oldest_due_seconds:.0f} s" if found.dispatches_due else ""
    typer.echo(f"Dagster's daemon:   {found.daemon}")
    for stall in found.stalls:
        if stall.kind != "daemon":
            typer.secho(f"Stalled:            {stall}", fg="red")
    typer.echo(f"Dispatches due:     {due}{age}")
    targets = [pause for pause in found.pauses if pause.kind == "dispatch"]
    typer.echo(f"Paused targets:     {len(targets) or 'none'}")
    waiting_by_channel = {
        "alerts without a channel" if name == "none" else name: count
        for name, count in found.messages_waiting.items()
    }
    typer.echo(f"Messages waiting:   {counted(waiting_by_channel)}")
    for each in found.unsendable_messages:
        typer.echo(f"{f'No {each.lacks}:':20}{each.count} {each.channel}; {each.fix}")
    for pause in found.pauses:
        if pause.kind != "dispatch":
            typer.echo(f"Paused:             {pause.target}: {pause.cause}")
    typer.echo(f"Open dead letters:  {counted(found.open_dead_letters)}")
    typer.echo(f"Red checks:         {', '.join(found.red_checks) or 'none'}")
    print_start_of_table(
        {key: vars(each)[key] for key in ("target", "cause", "paused_at", "next_probe_at")}
        for each in targets
    )
    states = {
        job: ("live" if state.live else "not live") if state.enabled else "switched off"
        for job, state in found.jobs.items()
        if job != "resolve_dead_letters"
    }
    print_start_of_table(
        {"job": job, "state": state, "last_success": found.jobs[job].last_success or "never"}
        for job, state in states.items()
    )
    if waiting := [job for job, state in states.items() if state == "not live"]:
        typer.echo(settings.how_to_go_live(waiting[0]))
