"""`upkeep init`: from an empty folder to settings, secrets, the schema and a first admin."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestration.cli.accounts import read_password
from orchestration.cli.common import Json, opened, print_json
from orchestration.common.errors import UsageError
from orchestration.common.local_files import write_file
from orchestration.common.wording import counted, listed
from orchestration.core import Upkeep
from orchestration.onboarding import secrets_file
from orchestration.settings import load_settings
from orchestration.settings.files import settings_path

app = typer.Typer()


@app.command()
def init(
    database: Annotated[
        str | None, typer.Option(metavar="URL", help="Default: UPKEEP_DATABASE_URL, or it asks.")
    ] = None,
    admin: Annotated[
        str | None, typer.Option(metavar="NAME", help="The password comes from stdin.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    as_json: Json = False,
) -> None:
    """Set Upkeep up for a database. It changes none of the application's tables."""
    path, may_ask = settings_path(), sys.stdin.isatty() and not as_json
    if path.exists() and not force:
        raise UsageError(f"{path} exists already; --force replaces it")
    is_new = not path.exists()
    try:
        path.touch()  # a file that UPKEEP_CONFIG names has to exist for the settings to load
        stored = _write_files(path, database, may_ask)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    finally:
        if is_new and path.exists() and not path.stat().st_size:
            path.unlink()
    with opened("init") as upkeep:
        grants = upkeep.setup.migrate_or_ask_for_schema()
        added = None if grants else _add_admin(upkeep, admin, may_ask)
        grants = grants or [note.grant for note in upkeep.health.doctor() if note.grant]
    todos, grants = path.read_text(encoding="utf-8").count("# TODO"), list(dict.fromkeys(grants))
    if as_json:
        return print_json(
            {"path": path, "todos": todos, "variables": stored, "admin": added, "grants": grants}
        )
    if stored:
        typer.echo(f"Wrote {', '.join(stored)} to {secrets_file.FILE}. Back that file up.")
    typer.echo(
        f"Wrote {path}. Settle its {counted(todos, 'TODO')}, and check the guesses in its [map]."
    )
    if exported := secrets_file.only_exported():
        typer.echo(f"A service will not see these, unless you add them to .env: {listed(exported)}")
    if grants:
        typer.echo("\n  ".join(["Have the database's owner run:", *grants]))
    if not added:
        typer.echo("For the console you need an account: upkeep user add NAME --role admin")
    return typer.echo("Next: upkeep doctor, and then upkeep up")


def _write_files(path: Path, database: str | None, may_ask: bool) -> list[str]:
    """Nothing is written until the database has answered. Return the variables that were stored."""
    known = load_settings().database_url
    if may_ask and not (database or known):
        question = "The application's database, as postgres://user:password@host/name (hidden)"
        database = typer.prompt(question, hide_input=True)
    settings = load_settings(**{"database_url": database} if database else {})
    if known and settings.database_url != known:
        raise UsageError("UPKEEP_DATABASE_URL names another database; unset it, or omit --database")
    with Upkeep(settings, actor="init") as upkeep:
        draft, is_first = upkeep.setup.draft_settings(), not upkeep.setup.has_history()
    # On a database that is in use, other machines may have secrets that this one lacks.
    variables = secrets_file.missing_secrets(settings) if is_first and settings.database_url else {}
    variables |= secrets_file.unsaved_databases(settings)
    secrets_file.store(variables)
    write_file(path, draft.encode())
    with opened() as upkeep:
        write_file(path, upkeep.privacy.discover().merged_into(draft).encode())
    return list(variables)


def _add_admin(upkeep: Upkeep, name: str | None, may_ask: bool) -> str | None:
    if may_ask and not (name or upkeep.users.all()):
        name = typer.prompt("A name for the console's first admin")
    return upkeep.users.add(name, read_password(), "admin").name if name else None
