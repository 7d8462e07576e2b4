"""The command `upkeep`. Commands parse, call the core, and print."""

import re
import sys

import psycopg
import typer

from orchestration.cli import (
    accounts,
    archives,
    audit,
    data_map,
    dead_letters,
    dispatches,
    holds,
    init,
    obligations,
    operating,
    privacy,
    requests,
    setup,
    targets,
)
from orchestration.errors import UpkeepError, UsageError
from orchestration.redaction import describe

app = typer.Typer(
    help="Retries, dead letters and data retention for a PostgreSQL application.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(init.app)
app.add_typer(setup.app)
app.add_typer(operating.app)
app.add_typer(privacy.app)
app.add_typer(dead_letters.app, name="dlq")
app.add_typer(data_map.app)
app.add_typer(requests.app, name="request")
app.add_typer(archives.app, name="archive")
app.add_typer(dispatches.app, name="dispatch")
app.add_typer(targets.app, name="target")
app.add_typer(holds.app, name="hold")
app.add_typer(obligations.app, name="obligations")
app.add_typer(audit.app, name="audit")
app.add_typer(accounts.users, name="user")
app.add_typer(accounts.tokens, name="token")


def main() -> None:
    try:
        if any(re.search("[\ud800-\udfff]", argument) for argument in sys.argv):
            raise UsageError("an argument is not UTF-8 text; check the terminal's encoding")
        app(prog_name="upkeep")
    except (UpkeepError, psycopg.Error) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
