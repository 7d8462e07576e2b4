"""Commands that get Upkeep going: dev, up, migrate, doctor."""

from typing import Annotated

import typer

from orchestration.cli.common import Json, opened, print_json
from orchestration.local.pinning import pin_settings
from orchestration.onboarding import secrets_file
from orchestration.settings import load_settings

app = typer.Typer()
_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@app.command()
def dev(
    demo: Annotated[bool, typer.Option("--demo", help="Add sample data and receivers.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For the Dagster UI.")] = 3000,
    api_port: Annotated[int, typer.Option(min=1, max=65535, help="For the API.")] = 8800,
    demo_port: Annotated[int, typer.Option(min=1, max=65535, help="For the demo.")] = 8801,
) -> None:
    """Run everything on this machine, until Ctrl-C."""
    from orchestration.console.serving import serve
    from orchestration.core.watching import watch
    from orchestration.local.services import Addresses
    from orchestration.local.stack import run_stack

    if _needs_pseudonym_key():
        secrets_file.store(secrets_file.fresh_secrets("pseudonym_keys"))
        typer.echo(f"Wrote UPKEEP_PSEUDONYM_KEYS to {secrets_file.FILE}.")
    settings = pin_settings()
    if demo and settings.database_url:
        typer.echo("No demo: UPKEEP_DATABASE_URL is set, and sample data never goes in there.")
        demo = False
    run_stack(
        settings, Addresses(port, api_port), demo_port if demo else None, serve, watch, typer.echo
    )


def _needs_pseudonym_key() -> bool:
    settings = load_settings()
    if settings.pseudonym_keys or not settings.database_url:
        return not settings.pseudonym_keys
    with opened() as upkeep:  # on a database that is in use, another machine may have the key
        return not upkeep.setup.has_history()


@app.command()
def up(
    host: Annotated[str, typer.Option(help="For the console and the API.")] = "127.0.0.1",
    api_port: Annotated[int, typer.Option(min=1, max=65535, help="For the same.")] = 8800,
    ui_host: Annotated[
        str, typer.Option(help="For Dagster's UI, which has no login.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="For Dagster's UI.")] = 3000,
    read_only_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="For a second UI that cannot launch.")
    ] = None,
) -> None:
    """Migrate, then run Dagster and the console until stopped. It fails if a part dies."""
    from orchestration.console.serving import serve
    from orchestration.core.watching import watch
    from orchestration.local.production import run_production
    from orchestration.local.services import Addresses

    pin_settings()
    with opened(sets_up=True) as upkeep:
        at = Addresses(port, api_port, ui_host, host, read_only_port)
        run_production(upkeep.settings, at, upkeep.setup.migrate, serve, watch, typer.echo)


@app.command()
def migrate(
    app_tables: Annotated[
        bool, typer.Option("--app-tables", help="Also create the application's missing tables.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Bring the schema `upkeep` up to date. Safe to run twice, or twice at once."""
    with opened(sets_up=True) as upkeep:
        applied = upkeep.setup.migrate()
        created = upkeep.setup.create_app_tables() if app_tables else []
    if as_json:
        return print_json({"applied": applied, "created_tables": created})
    typer.echo(f"Applied {', '.join(applied)}." if applied else "The schema is up to date.")
    if created:
        typer.echo(f"Created {', '.join(created)}.")
    return None


@app.command()
def doctor(as_json: Json = False) -> None:
    """Name each problem and its fix, and say what a first run would do. Changes nothing."""
    with opened() as upkeep:
        notes = upkeep.health.doctor()
    if as_json:
        print_json(notes)
    else:
        for area in dict.fromkeys(note.area for note in notes):
            typer.secho(area, bold=True)
            for note in (note for note in notes if note.area == area):
                fix = note.fix.replace("\n", f"\n{'':12}")
                level = typer.style(f"{note.level:8}", fg=_COLOURS.get(note.level))
                typer.echo(f"  {level}{note.text}" + (f"\n{'':10}→ {fix}" if fix else ""))
    raise typer.Exit(int(any(note.level == "error" for note in notes)))
