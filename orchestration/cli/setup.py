"""Commands that get Upkeep going: dev, init, migrate, doctor."""

from typing import Annotated

import typer

from orchestration.cli.common import Json, opened, print_json
from orchestration.errors import UsageError
from orchestration.settings import load_settings
from orchestration.settings.files import settings_path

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
    from orchestration.local.stack import Ports, run_stack

    settings = load_settings()
    if demo and settings.database_url:
        typer.echo("No demo: UPKEEP_DATABASE_URL is set, and sample data never goes in there.")
        demo = False
    run_stack(settings, Ports(port, api_port, demo_port if demo else None), typer.echo)


@app.command()
def init(
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    as_json: Json = False,
) -> None:
    """Look at the database, and draft an upkeep.toml for it."""
    path = settings_path()
    if path.exists() and not force:
        raise UsageError(f"{path} exists already; --force replaces it")
    is_new = not path.exists()
    try:
        path.touch()  # a file that UPKEEP_CONFIG names has to exist for the settings to load
        with opened() as upkeep:
            draft = upkeep.setup.draft_settings()
        path.write_text(draft, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if is_new and path.exists() and not path.stat().st_size:
            path.unlink()
    todos = draft.count("# TODO")
    if as_json:
        print_json({"path": path, "todos": todos})
    else:
        typer.echo(
            f"Wrote {path}. Settle its {todos} TODOs, then run: upkeep migrate; upkeep doctor"
        )


@app.command()
def migrate(
    app_tables: Annotated[
        bool, typer.Option("--app-tables", help="Also create the application's missing tables.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Bring the schema `upkeep` up to date. Safe to run twice, or twice at once."""
    with opened() as upkeep:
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
        print_json([vars(note) | {"mend": note.fix} for note in notes])  # 0.1 called it mend
    else:
        for area in dict.fromkeys(note.area for note in notes):
            typer.secho(area, bold=True)
            for note in (note for note in notes if note.area == area):
                fix = note.fix.replace("\n", f"\n{'':12}")
                level = typer.style(f"{note.level:8}", fg=_COLOURS.get(note.level))
                typer.echo(f"  {level}{note.text}" + (f"\n{'':10}→ {fix}" if fix else ""))
    raise typer.Exit(int(any(note.level == "error" for note in notes)))
