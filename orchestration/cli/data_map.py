"""Commands about the data map: map, discover."""

from typing import Annotated

import typer

from orchestration.cli.common import Json, as_text, opened, print_json, print_table
from orchestration.common.errors import UsageError
from orchestration.common.local_files import write_file
from orchestration.common.wording import counted, listed
from orchestration.onboarding.draft.questions import Question
from orchestration.settings.files import settings_path, text_of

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
    review: Annotated[
        bool, typer.Option("--review", help="Go through the open questions, and then write.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Take the proposal for each question, and write.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Draft the data map from names and a sample of values. It shows none of the values."""
    with opened() as upkeep:
        draft, answers = upkeep.privacy.discover(take_proposals=yes), dict[str, str]()
        while review and draft.questions:  # an answer may lead to further tables
            answers |= _asked(draft.questions)
            draft = upkeep.privacy.discover(answers)
    path, write = settings_path(), write or review or yes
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
    if not (draft.tables or draft.questions):
        return typer.echo("Nothing that is unclassed looks personal.")
    if draft.tables:
        guesses = counted(sum(len(table.proposals) for table in draft.tables), "personal column")
        step = (
            f"Check {path}, then run `upkeep doctor`" if write else f"--write adds them to {path}"
        )
        if not write:
            typer.echo(draft.merged_into(""))
        typer.echo(f"{guesses} in {counted(len(draft.tables), 'table')}. {step}.", err=True)
    if places := [each.place for each in draft.questions]:
        text = f"{counted(len(places), 'open question')}: {listed(places, 5)}."
        typer.echo(as_text(f"{text} --review asks them, and --yes takes the proposals."), err=True)
    return None


def _asked(questions: list[Question]) -> dict[str, str]:
    answers = {}
    for number, each in enumerate(questions, start=1):
        typer.secho(as_text(f"{number} of {len(questions)}: {each.place}"), bold=True, err=True)
        typer.echo(as_text(f"  Evidence: {each.evidence}."), err=True)
        is_yes = typer.confirm(
            as_text(f"  {each.text}"), each.proposal == each.answers[0], err=True
        )
        answers[each.place] = each.answers[0 if is_yes else 1]
    return answers
