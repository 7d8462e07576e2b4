"""The command `upkeep`. Commands parse, call the core, and print."""

import re
import sys
from pkgutil import resolve_name

import psycopg
import typer

from orchestration.common.errors import UpkeepError, UsageError
from orchestration.common.redaction import describe

# Each part, with the name of its group of commands.
_PARTS = {
    "init:app": None,
    "setup:app": None,
    "operating:app": None,
    "status:app": None,
    "privacy:app": None,
    "data_map:app": None,
    "dead_letters:app": "dlq",
    "requests:app": "request",
    "archives:app": "archive",
    "dispatches:app": "dispatch",
    "targets:app": "target",
    "holds:app": "hold",
    "obligations:app": "obligations",
    "audit:app": "audit",
    "accounts:users": "user",
    "accounts:tokens": "token",
}
_ALONE = {"status:app": "status"}


def build_app(command: str = "") -> typer.Typer:
    """If one part is known to have `command`, only that is imported, so that it starts quickly."""
    app = typer.Typer(
        help="Retries, dead letters and data retention for a PostgreSQL application.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    needed = [part for part, group in _PARTS.items() if command == (group or _ALONE.get(part))]
    for part in needed or _PARTS:
        app.add_typer(resolve_name(f"{__name__}.{part}"), name=_PARTS[part])
    return app


def main() -> None:
    try:
        if any(re.search("[\ud800-\udfff]", argument) for argument in sys.argv):
            raise UsageError("an argument is not UTF-8 text; check the terminal's encoding")
        build_app(*sys.argv[1:2])(prog_name="upkeep")
    except (UpkeepError, psycopg.Error) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
