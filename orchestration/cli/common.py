"""Options, connecting and printing, as all commands do them."""

import getpass
import sys
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from itertools import islice
from typing import Annotated, Any

import typer
from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from orchestration.audit import Actor
from orchestration.common.errors import UsageError
from orchestration.common.redaction import one_line
from orchestration.core import Upkeep
from orchestration.local.databases import require_existing_database
from orchestration.settings import load_settings
from orchestration.settings.privacy import Language

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do it without asking.")]
Operator = Annotated[
    str | None, typer.Option("--by", help="Your name, for the audit trail. Default: your login.")
]
KindOfIdentifier = Annotated[
    str, typer.Option("--by-kind", help="email, phone, or another kind of the map's identifiers.")
]


def _parse_day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
        if 1970 <= day.year < 9000:
            return day
    except ValueError:
        pass
    raise typer.BadParameter("write a day as YYYY-MM-DD")


def day_option(name: str, text: str) -> Any:
    return typer.Option(name, help=text, parser=_parse_day, metavar="YYYY-MM-DD")


Received = Annotated[
    date | None,
    day_option("--received", "The day on which the request came. Its month runs from then."),
]
InLanguage = Annotated[Language | None, typer.Option(help="Default: privacy.language.")]


def opened(command: str = "", operator: str | None = None, *, sets_up: bool = False) -> Upkeep:
    """Name the `command` if it changes something, so that the audit trail can say who did."""
    settings = load_settings()
    if not sets_up:
        require_existing_database(settings)
    return Upkeep(settings, actor=by_hand(command, operator) if command else Actor("cli"))


def by_hand(command: str, operator: str | None) -> Actor:
    try:
        return Actor(command, operator=one_line(operator or getpass.getuser()))
    except (KeyError, OSError):
        raise UsageError("this user has no login name; say who you are with --by") from None


def confirmed(question: str, *, yes: bool, as_json: bool) -> bool:
    """Without a terminal to ask at, the answer is no."""
    return yes or (not as_json and sys.stdin.isatty() and typer.confirm(question))


def read_identifier(given: str) -> str:
    if given != "-":
        return given
    try:
        return sys.stdin.readline()
    except UnicodeError:
        raise UsageError("standard input is not UTF-8 text") from None


def print_json(result: object) -> None:
    print(to_json(result, indent=2).decode())


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    rows = list(rows)
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in rows[0]:
        table.add_column(name.replace("_", " "), overflow="fold")
    for row in rows:
        table.add_row(*(Text(as_text(value)) for value in row.values()))
    # Piped output keeps each row on one line.
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def print_start_of_table(rows: Iterable[Mapping[str, object]], total: int | None = None) -> None:
    """For a list that has no --limit. Drawing is slow, and nobody reads thousands of rows."""
    rest = iter(rows)
    print_table(islice(rest, 100))
    if total:
        print(f"… of {total:,} in all.")
    elif more := sum(1 for _ in rest):
        print(f"… and {more:,} more; --json lists them.")


def as_text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return one_line(value)
