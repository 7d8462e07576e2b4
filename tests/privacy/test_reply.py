"""What an access file says beside the rows, and what the officer keeps out of it."""

import io
import json
import zipfile

import pytest

from orchestration.common.errors import UsageError
from orchestration.privacy.reply import attaching
from tests.support.archives import declare
from tests.support.requests import A, set_up

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 3
NOTES = """CREATE TABLE notes (id int PRIMARY KEY, user_id int REFERENCES users, body text,
                               scan bytea, at date DEFAULT '2020-01-01');
           INSERT INTO notes VALUES (1, 1, 'MINE'), (2, 1, 'GOSSIP'), (3, 1, 'OLD GOSSIP')"""


def access(app, **options):
    with app.open() as core:
        request, content = core.privacy.access(A, **options)
    file = zipfile.ZipFile(io.BytesIO(content))
    return request, {name: file.read(name) for name in file.namelist()}


@pytest.mark.slow
def test_the_file_says_what_the_settings_and_live_rules_say_and_makes_nothing_up(app, upkeep):
    set_up(app, NOTES, 'purpose = "YOUR ACCOUNT"\n[map.notes]\nsource = "OUR STAFF"')
    rule = {"table": "notes", "counts_from": "at", "action": "delete"}
    app.configure(
        rules={"tidy": rule | {"period": "6mo"}, "idle": rule | {"period": "9d"}},
        live="tidy",
        privacy={"facts": {"controller": "THE SHOP", "authority": "THE <AUTHORITY>"}},
        recipients={"news": {"manual": "x", "description": "OUR NEWSLETTER"}},
    )
    files = access(app)[1]
    text = files["information.txt"].decode()
    for part in ("THE SHOP", "YOUR ACCOUNT", "OUR STAFF", "OUR NEWSLETTER", "email, phone"):
        assert part in text
    assert "deleted after 6 months, counted from notes.at." in text
    assert ("9 days" in text, "profiling: Not stated here" in text) == (False, True)
    assert b"THE &lt;AUTHORITY&gt;" in files["index.html"]
    assert "nach 6 Monaten gelöscht" in access(app, language="de")[1]["index.html"].decode()
    doctor = upkeep("doctor").words
    assert ("lack these facts: contact, people" in doctor, "why you keep notes" in doctor) == (
        True,
        True,
    )


def test_rows_are_read_in_a_draft_and_withheld_with_a_reason(app):
    set_up(app, NOTES, "[map.notes]")
    declare(app, "tidy", table="notes", counts_from="at", filter="id = 3")
    app.run("tidy")
    rows = ["notes:2", "notes (archived):3"]
    page = access(app, preview=True)[1]["index.html"].decode()
    assert all(part in page for part in (*rows, "do not send it"))
    for options in (
        {"withhold": rows},
        {"withhold": ["notes:9"], "reason": "x"},
        {"withhold": rows, "reason": A},
    ):
        with pytest.raises(UsageError):
            access(app, **options)
    assert app.count("upkeep.requests") == 0

    request, files = access(app, withhold=rows, reason="OTHERS' RIGHTS")
    everything = b"".join(files.values())
    assert (b"MINE" in everything, b"GOSSIP" in everything, b"RIGHTS" in everything) == (1, 0, 1)
    assert (request.state, app.audited("withheld")) == ("done", ["2", "3"])
    with app.open() as core:
        assert "withheld 2 of the records" in core.requests.letter(request.reference)


def test_binary_values_are_files_of_their_own(app, monkeypatch):
    monkeypatch.setattr(attaching, "CHUNK", 100)
    set_up(app, NOTES, "[map.notes]")
    for key, content in enumerate([PNG, b"short", b"other" * 99], start=1):
        app.sql("UPDATE notes SET scan = %s WHERE id = %s", content, key)
    declare(app, "tidy", table="notes", counts_from="at", filter="id = 3")
    app.run("tidy")
    files = access(app)[1]
    data = json.loads(files["data.json"])
    picture, short, archived = (row["scan"] for row in (*data["notes"], *data["notes (archived)"]))
    assert (picture.endswith(".png"), files[picture], short) == (True, PNG, "\\x73686f7274")
    assert (files[archived], picture.encode() in files["csv/notes.csv"]) == (b"other" * 99, True)
