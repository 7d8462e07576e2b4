"""`upkeep dlq`."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

import typer
from pydantic import TypeAdapter, ValidationError

from orchestration.cli.common import (
    Json,
    Operator,
    Yes,
    as_text,
    confirmed,
    opened,
    print_json,
    print_table,
)
from orchestration.cli.dispatches import print_attempts
from orchestration.common.errors import UpkeepError, UsageError
from orchestration.common.redaction import one_line
from orchestration.common.wording import counted
from orchestration.core.dead_letters import Resolved, Selection
from orchestration.delivery.dead_letters import entries, views
from orchestration.delivery.dead_letters.listing import Filter
from orchestration.delivery.dead_letters.resolution import Resolution
from orchestration.settings import Settings
from orchestration.settings.durations import Duration

app = typer.Typer(help="Look at dead letters, and resolve them.", no_args_is_help=True)
_PREVIEWED = 20


def _parse_age(text: str) -> timedelta:
    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        raise typer.BadParameter("write a number and a unit, such as 12h or 3d") from None


KindOption = Annotated[entries.Kind | None, typer.Option(help="Only entries of this kind.")]
TargetOption = Annotated[str | None, typer.Option(help="Only entries for this target.")]
Cause = Annotated[str | None, typer.Option(help="Only entries with this cause.")]
Age = Annotated[
    timedelta | None, typer.Option(parser=_parse_age, metavar="AGE", help="Such as 12h or 3d.")
]
From = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="TIME",
        help='Only entries whose original event is from then on: 2026-03-01 or "2026-03-01 14:30".',
    ),
]
To = Annotated[
    str | None,
    typer.Option("--to", metavar="TIME", help="And before then. A day is included as a whole."),
]


def _period(
    start: str | None, end: str | None, settings: Settings
) -> tuple[datetime | None, datetime | None]:
    """A time without an offset is in the time zone of the settings."""

    def parse(text: str, day_is_included: bool) -> datetime:
        try:
            moment = datetime.fromisoformat(text)
            with suppress(ValueError):
                date.fromisoformat(text)
                moment += timedelta(days=day_is_included)
        except (ValueError, OverflowError):
            raise UsageError(
                'write a time as 2026-03-01, "2026-03-01 14:30" or 2026-03-01T14:30+01:00'
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(settings.timezone))

    return (
        None if start is None else parse(start, day_is_included=False),
        None if end is None else parse(end, day_is_included=True),
    )


@app.command("list")
def list_entries(
    kind: KindOption = None,
    target: TargetOption = None,
    cause: Cause = None,
    older_than: Age = None,
    start: From = None,
    end: To = None,
    resolved_too: Annotated[bool, typer.Option("--all", help="Resolved entries too.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    as_json: Json = False,
) -> None:
    """List the open entries, oldest first."""
    with opened() as upkeep:
        is_open, period = None if resolved_too else True, _period(start, end, upkeep.settings)
        wanted = Filter(kind, target, cause, older_than, is_open, *period)
        found, total = upkeep.dead_letters.find(wanted, limit)
    if as_json:
        print_json({"data": [views.EntryView.of(entry) for entry in found], "total": total})
    else:
        _print_entries(found, total)


@app.command()
def show(
    entry_id: Annotated[str, typer.Argument(help="DL-17, or an item's id: 17, order:17.")],
    as_json: Json = False,
) -> None:
    """Show an entry with its history and attempts."""
    with opened() as upkeep:
        view = upkeep.dead_letters.get(entry_id)
        attempts = upkeep.dead_letters.attempts(view)
    if as_json:
        return print_json({"data": view, "attempts": attempts})
    for name, value in vars(view).items():
        if name not in ("history", "order_id") and value is not None:
            typer.echo(f"{name.replace('_', ' '):16}{as_text(value)}")
    print_table(map(vars, view.history))
    print_attempts(attempts)
    if not view.resolved:
        typer.echo(f"Next: upkeep dlq resolve {view.id} --as manual_retry|cancelled|escalated")
    return None


@app.command()
def stats(as_json: Json = False) -> None:
    """Count the entries by cause and resolution."""
    with opened() as upkeep:
        found = upkeep.dead_letters.statistics()
    if as_json:
        return print_json({"data": found})
    for name, value in vars(found).items():
        shown = [f"{n} {key}" for key, n in value.items()] if isinstance(value, dict) else value
        typer.echo(f"{name.replace('_', ' '):20}{as_text(shown)}")
    return None


@app.command()
def resolve(
    resolution: Annotated[Resolution, typer.Option("--as", help="What to do.")],
    ids: Annotated[list[str] | None, typer.Argument(help="Or choose with the options.")] = None,
    notes: Annotated[str, typer.Option(help="Why. No customer reads this.")] = "",
    customer_reason: Annotated[
        str, typer.Option(help="What a cancelled order's customer reads.")
    ] = "",
    kind: KindOption = None,
    target: TargetOption = None,
    cause: Cause = None,
    older_than: Age = None,
    start: From = None,
    end: To = None,
    everything: Annotated[bool, typer.Option("--all", help="All open entries.")] = False,
    operator: Operator = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Retry, cancel or escalate entries. A choice by options is previewed first."""
    with opened("dlq", operator) as upkeep:
        period = _period(start, end, upkeep.settings)
        wanted = Filter(kind, target, cause, older_than, True, *period)
        chosen = upkeep.dead_letters.select(Selection(ids or (), wanted, everything))
        if not ids and not as_json:
            _print_entries(chosen[:_PREVIEWED], len(chosen))
        if not ids and not confirmed(f"Resolve them as {resolution}?", yes=yes, as_json=as_json):
            if as_json:
                return print_json({"preview": [entry.reference for entry in chosen]})
            return typer.echo("Nothing was changed. --yes carries it out.")
        done = Resolved.of(upkeep.dead_letters.resolve(chosen, resolution, notes, customer_reason))
    if as_json:
        print_json(done)
    else:
        typer.echo(f"Resolved {len(done.resolved)} as {resolution}.")
        for who in done.not_told:
            typer.echo(f"Not told: {who}")
        for target in done.paused_targets:
            typer.echo(f"{one_line(target)} is paused, so its rows wait until it resumes.")
    if done.failed:
        raise UpkeepError("\n".join(list(done.failed.values())[:_PREVIEWED]))
    return None


def _print_entries(found: list[entries.DeadLetter], total: int) -> None:
    print_table(
        {
            "id": entry.reference,
            "kind": entry.kind,
            "target": entry.target,
            "cause": entry.cause,
            "status": entry.last_status,
            "since": entry.created_at,
            "state": entry.resolution or "open",
        }
        for entry in found
    )
    typer.echo(
        f"{len(found):,} of {counted(total, 'entry', 'entries')}." if total else "No entries."
    )
