import io
import json
import subprocess
from pathlib import Path

import pytest

from orchestration.data_map.pseudonyms import plain_hash
from orchestration.local.binaries import find_binaries
from tests.support.application import ago, ahead, everything_in

ADDRESS = "marker@example.org"
OLD_KEY, NEW_KEY = "old-key-0123456789", "new-key-0123456789"


def add_person(app, **columns):
    return app.add_lead(
        **{"email": ADDRESS, "phone": "030 MARKER", "contact_person": "MARKER"} | columns
    )


def traces(app):
    return [line for line in everything_in(app.url).splitlines() if "marker" in line.lower()]


def test_without_yes_it_only_previews(app, upkeep):
    key = add_person(app)
    before = everything_in(app.url)
    assert f"would be erased leads 1 {key} scrubbed: email, phone" in upkeep("erase", ADDRESS).words
    assert everything_in(app.url) == before


@pytest.mark.slow
def test_it_reaches_plain_and_pseudonymized_leads_related_rows_and_own_copies(
    app, upkeep, monkeypatch
):
    app.sql("CREATE TABLE calls (id serial PRIMARY KEY, lead bigint, text text)")
    app.configure(
        tables={"leads": {"related": [{"table": "calls", "link": "lead", "action": "delete"}]}}
    )
    keys = []
    for secrets in (None, OLD_KEY):
        app.configure(pseudonym_keys=secrets, retention={"plain_hash": not secrets})
        keys.append(app.add_old_lead(email=ADDRESS))
        app.run("pseudonymize_leads")
    app.configure(pseudonym_keys=f"{NEW_KEY},{OLD_KEY}")
    keys.append(add_person(app, email=" Marker@Example.org", progress_deadline=ahead(days=1)))
    stranger = app.add_lead(email=f"x{ADDRESS.replace('marker', 'other')}")
    app.add("calls", lead=keys[-1], text="MARKER called")
    app.run("warn_lead_progress")
    app.add_dispatch(None)
    app.sweep()
    app.resolve("cancelled", "DL-1", notes=f"asked for by <{ADDRESS}>.")

    monkeypatch.setattr("sys.stdin", io.StringIO(f"{ADDRESS}\n"))
    report = upkeep("erase", "-", "--yes", "--json")

    assert report.on_receipts("erased", "leads") == keys
    assert report.json["requests"][0]["receipt"]["ownCopies"] == 3
    assert report.on_receipts("notReached") == []
    assert app.column("SELECT id::text FROM leads WHERE email IS NOT NULL") == [stranger]
    assert app.messages()[0].status == "cancelled"
    assert app.events("LeadProgressWarningIssued") == [{"leadId": int(keys[-1]), "erased": True}]
    assert traces(app) == []
    assert plain_hash(ADDRESS) not in everything_in(app.url)
    assert app.audited("erased") == keys
    assert upkeep("lookup", ADDRESS, "--json").json == []


def test_it_reaches_the_answers_that_were_kept_of_a_receiver(app, upkeep, serve):
    app.configure(dispatch={"targets": {"crm": {"keep_answer": True}}})
    for answer in (f"{ADDRESS} is taken", "other@example.org is taken"):
        app.add_dispatch(serve((422, answer.encode())).url, target_workflow="crm")
    app.sweep()

    assert upkeep("erase", ADDRESS, "--yes").status == 0

    kept = app.column("SELECT answer FROM upkeep.dispatch_attempts")
    assert set(kept) == {"[erased]", "other@example.org is taken"}


def test_it_names_what_it_cannot_reach(app, upkeep):
    event = app.add("events", payload=json.dumps({"text": f"write to\n{ADDRESS.upper()}."}))
    app.add("events", payload=json.dumps({"to": f"not-{ADDRESS}"}))
    other = app.add_lead(notes=f"cc='{ADDRESS}'")
    [request] = upkeep("erase", ADDRESS, "--yes", "--json").json["requests"]
    assert [(x["table"], x["column"], x["keys"]) for x in request["receipt"]["notReached"]] == [
        ("events", "payload", [event]),
        ("leads", "notes", [other]),
    ]


def test_a_column_that_may_not_be_null_keeps_no_pseudonym(app, upkeep):
    app.sql("ALTER TABLE leads ALTER email SET NOT NULL")
    key = add_person(app)
    upkeep("erase", ADDRESS, "--yes")
    assert app.row("leads", key).email == f"erased#{key}"
    assert app.check()["pseudonymized_leads_hold_no_personal_data"].passed


def test_under_a_hold_it_waits_and_completes_on_release(app, upkeep):
    key = add_person(app)
    hold = upkeep("hold", "add", "leads", key, "--reason", "case 1", "--json").json["id"]
    assert f"held leads 1 {key} waits for a legal hold" in upkeep("erase", ADDRESS, "--yes").words
    assert len(traces(app)) == 1
    assert f"erased leads 1 {key}" in upkeep("hold", "release", hold).words
    assert traces(app) == []
    assert app.count("upkeep.requests WHERE type = 'erasure' AND completed_at IS NULL") == 0


def test_a_refused_erasure_fails_and_stays_open(app, upkeep):
    add_person(app)
    app.trigger("leads", "RAISE 'no %', OLD.email")
    printed = upkeep("erase", ADDRESS, "--yes")
    assert printed.status == 1
    assert (ADDRESS in printed.out + printed.err) is False
    assert app.count("upkeep.requests WHERE type = 'erasure' AND completed_at IS NULL") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [(OLD_KEY, f"{NEW_KEY},{OLD_KEY}"), (None, None)], ids=["rotated", "none"]
)
def test_after_a_restore_obligations_apply_by_fingerprint_and_not_by_id(app, upkeep, keys):
    programs = find_binaries()
    app.configure(pseudonym_keys=keys[0], retention={"plain_hash": not keys[0]})
    in_backup, held = app.add_old_lead(email=ADDRESS), app.add_lead()
    app.run("pseudonymize_leads")
    subprocess.run([programs / "pg_dump", "-Fc", "-f", "backup", app.url], check=True)
    since_backup = add_person(app)
    upkeep("hold", "add", "leads", held, "--reason", "case 1")
    upkeep("erase", ADDRESS, "--yes")
    assert upkeep("obligations", "export", "kept.json").status == 0
    assert "marker" not in Path("kept.json").read_text().lower()

    subprocess.run([programs / "pg_restore", "--clean", "-d", app.url, "backup"], check=True)
    assert app.add_lead(email="other@example.org", registered_at=ago(days=1)) == since_backup
    returned = add_person(app)
    app.configure(pseudonym_keys=keys[1])
    assert upkeep("obligations", "export", "kept.json").status == 1
    assert upkeep("obligations", "apply", "kept.json", "--json").on_receipts("erased") == [
        in_backup
    ]
    assert app.row("leads", since_backup).email == "other@example.org"
    assert app.row("leads", returned).email == ADDRESS
    assert [each["row_key"] for each in upkeep("hold", "list", "--json").json] == [held]


def test_obligations_need_their_key_and_their_format(app, upkeep):
    app.configure(pseudonym_keys=OLD_KEY)
    upkeep("erase", ADDRESS, "--yes")
    upkeep("obligations", "export", "kept.json")
    app.configure(pseudonym_keys=NEW_KEY)
    assert (
        "put it back into UPKEEP_PSEUDONYM_KEYS" in upkeep("obligations", "apply", "kept.json").err
    )
    assert upkeep("obligations", "apply", "upkeep.toml").status == 2
