"""Commands about the data map: map, discover."""

from typing import Annotated

import typer

from orchestration.cli.common import Json, opened, print_json, print_table
from orchestration.errors import UsageError
from orchestration.local_files import write_file
from orchestration.settings.files import settings_path, text_of
from orchestration.wording import counted, listed

app = typer.Typer()


@app.command("map")
def show_map(as_json: Json = False) -> None:
    """Show where personal data is, whose it is, and how long it is kept."""
    with opened() as upkeep:
        tables = upkeep.privacy.data_map()
    if as_json:
        return print_json(tables)
    if not tables:
        typer.echo("The map is empty. `upkeep discover` drafts one.")
    return print_table(
        {
            "table": each.table,
            "found_by": [*each.identifiers, *each.belongs_to],
            "refers_to": each.refers_to,
            "unstated_keys": each.unstated_keys,
            "personal": each.personal,
            "on_erasure": each.on_erasure,
            "removed_after": [f"{period} by {job}" for job, period in each.periods.items()],
        }
        for each in tables
    )


@app.command()
def discover(
    write: Annotated[bool, typer.Option("--write", help="Add the draft to upkeep.toml.")] = False,
    as_json: Json = False,
) -> None:
    """Draft the data map from names and a sample of values. It shows none of the values."""
    with opened() as upkeep:
        draft = upkeep.privacy.discover()
    path = settings_path()
    if write and draft.tables:
        try:
            merged = draft.merged_into(text_of(path.read_bytes()) if path.exists() else "")
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        write_file(path, merged.encode(), mode=0o644)
    if as_json:
        return print_json(draft)
    if unread := draft.not_sampled:
        typer.echo(f"Judged by names alone, for lack of SELECT: {listed(unread)}", err=True)
    if not draft.tables:
        return typer.echo("Nothing that is unclassed looks personal.")
    if not write:
        typer.echo(draft.merged_into(""))
    guesses = counted(sum(len(table.proposals) for table in draft.tables), "guess", "guesses")
    step = (
        f"Check each in {path}, then run `upkeep doctor`"
        if write
        else f"--write adds them to {path}"
    )
    return typer.echo(f"{guesses} in {counted(len(draft.tables), 'table')}. {step}.", err=True)
