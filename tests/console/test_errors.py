"""Errors name no command, no flag and no regular expression."""

import ast
import re

import pytest

from orchestration.console.advice import for_console
from orchestration.console.rendering import _TEMPLATES
from tests.support.console import words
from tests.support.helpers import ROOT
from tests.support.servers import AUTHORIZED

ASK = "ask whoever runs Upkeep"
COMMAND = re.compile(r"`upkeep \w|run: upkeep |(^|\s)--[a-z]")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "hold 1 names no row (a; b). Fix: `upkeep hold move`, or `upkeep hold release`",
            "hold 1 names no row (a; b). Fix: move or release the hold on the page Holds",
        ),
        (
            "It is in a:1. Fix: ask again with --only TABLE:KEY. `upkeep lookup` shows the keys",
            "It is in a:1. Fix: enter the request again, and tick each row that is meant. "
            "Ask whoever runs Upkeep for the keys behind the masks",
        ),
        (
            "--only names another row. Write TABLE:KEY as in the list of candidates, or none",
            "the choice names another row. Choose among the candidates again",
        ),
        ("run: upkeep migrate", f"{ASK} to migrate the database"),
        ("it broke; mend it with `upkeep later --now`.", f"it broke; {ASK} for help."),
        ("it broke, so give --later", f"it broke; {ASK} for help"),
        ("a is no file from `upkeep obligations export`", "a is no file from Upkeep"),
        ("the role upkeep may not read upkeep.toml; a--b. C", None),
        ("", None),
    ],
)
def test_the_cause_stays_and_the_advice_fits_the_console(text, shown):
    template = _TEMPLATES.from_string("{{ text | for_console | safe }}")
    assert template.render(text=text) == (shown or text)


def texts_in(node):
    """Without docstrings, and with a word for each value that is filled in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def test_no_text_of_the_core_keeps_its_command():
    texts = [
        text
        for package in ("accounts", "audit", "core", "data_map", "database", "privacy", "retention")
        for path in ROOT.glob(f"orchestration/{package}/**/*.py")
        for text in texts_in(ast.parse(path.read_text()))
        if COMMAND.search(text)
    ]
    assert len(texts) > 20
    assert [text for text in map(for_console, texts) if COMMAND.search(text)] == []


def test_pages_dialogs_and_the_api_word_their_errors(app, visit):
    kim = visit("kim", "admin", "privacy_officer")
    assert "no such request; see the page Requests." in words(kim.get("/requests/REQ-0000000000"))
    answer = kim.submit("/accounts/disable", name="nobody")
    assert answer.text == "There is no such account; see the page Accounts."
    one_line = "should be one line of text, without control characters"
    for name in ("a\tb", " "):
        answer = kim.submit("/accounts/disable", name=name)
        assert answer.text == f"Check the field “name”: it {one_line}."
    assert "no NUL character" in kim.submit("/audit/person", identifier="a\0").text
    api = str(kim.base_url).removesuffix("console/")
    answer = kim.get(f"{api}targets/a%09b", headers=AUTHORIZED)
    assert answer.json()["error"].endswith(f": String {one_line}")
    app.sql("DELETE FROM upkeep.migrations WHERE name = '0001_audit'")
    assert f"pending; {ASK} to migrate the database." in words(kim.get("/audit"))
