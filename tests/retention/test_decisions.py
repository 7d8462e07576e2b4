"""A real run waits for what only a person can decide."""

import pytest

from orchestration.common.errors import UpkeepError

SCRUB, EXPIRE = "pseudonymize_leads", "expire_lead_protection"


@pytest.mark.parametrize(
    ("change", "columns"),
    [("ADD status text", {}), ("RENAME stage TO phase", {"stage": "phase"})],
)
@pytest.mark.slow
def test_a_default_meaning_holds_for_the_reference_table_alone(app, upkeep, change, columns):
    key = app.add_old_lead()
    app.sql(f"ALTER TABLE leads {change}")
    app.configure(tables={"leads": {"columns": columns}})
    for job in ("warn_lead_progress", EXPIRE, SCRUB):
        with pytest.raises(UpkeepError, match=r"does not assume when a row is converted.*= 2"):
            app.run(job)
    assert "A real run would be refused" in app.run(SCRUB, dry_run=True).notes[1]
    assert upkeep("doctor").status == 1
    app.configure(tables={"leads": {"meanings": {"converted": "false"}}})
    assert app.run(SCRUB).ids == [key]


def test_imports_need_the_meanings_that_each_job_uses(app):
    app.sql("ALTER TABLE import_jobs ADD keep boolean")
    with pytest.raises(UpkeepError, match="when a row is archived"):
        app.run("purge_import_jobs")
    app.configure(tables={"import_jobs": {"meanings": {"archived": "status = 'ARCHIVED'"}}})
    assert app.run("purge_import_jobs").done == 0
    with pytest.raises(UpkeepError, match="when a row is completed"):
        app.run("archive_import_jobs")


def test_a_pseudonym_needs_a_key_or_the_choice_of_a_plain_hash(app):
    key = app.add_old_lead()
    calls = {"table": "calls", "link": "owner", "action": "scrub"}
    own = {"table": "users", "counts_from": {"sql": "now() - interval '2 days'"}, "period": "1d"}
    own |= {"action": "scrub", "personal": {"last_name": "null"}}
    own["related"] = [calls | {"personal": {"number": "pseudonym"}}]
    app.sql("CREATE TABLE calls (id serial PRIMARY KEY, owner bigint, number text)")
    app.add("calls", owner=app.add("users", last_name="X"), number="1")
    app.configure(pseudonym_keys=None, rules={"tidy": own})
    for job in (SCRUB, "tidy"):
        with pytest.raises(UpkeepError, match=r"UPKEEP_PSEUDONYM_KEYS.*plain_hash = true"):
            app.run(job)
    assert app.run(SCRUB, dry_run=True).done == 1
    assert app.row("leads", key).email == "x@example.org"

    app.configure(pseudonym_keys="a-key-0123456789abcdef", retention={"plain_hash": True})
    app.run(SCRUB)
    app.run("tidy")
    assert app.row("leads", key).email.startswith("sha256:")
    found = app.check("pseudonyms_are_keyed", "tidy_pseudonyms_are_keyed")
    assert [each.count for each in found.values()] == [1, 1]


@pytest.mark.parametrize(
    ("assignments", "removes"),
    [
        ({}, False),
        ({"status": "'EXPIRED'"}, False),
        ({"status": "'EXPIRED'", "notes": "NULL"}, True),
        ({"status": "'EXPIRED'", "notes": "'gone'"}, True),
        ({"status": "NULL"}, True),
    ],
)
def test_a_set_that_could_remove_data_obeys_holds_and_live(app, upkeep, assignments, removes):
    app.sql("ALTER TABLE leads ADD status text DEFAULT 'OPEN'")
    key = app.add_lead(progress_deadline="2020-01-01", notes="evidence")
    meanings = {
        "converted": "false",
        "expired": "protection_expired OR status IS DISTINCT FROM 'OPEN'",
    }
    app.configure(tables={"leads": {"meanings": meanings}}, jobs={EXPIRE: {"set": assignments}})
    upkeep("hold", "add", "leads", key, "--reason", "case 1")
    report = app.run(EXPIRE)
    assert (report.held, report.done) == (removes, not removes)
    assert app.row("leads", key).notes == "evidence"
    if removes:
        app.configure(live=[])
        with pytest.raises(UpkeepError, match="is not live"):
            app.run(EXPIRE)


@pytest.mark.parametrize(
    ("leads", "assignments", "removes"),
    [
        ({"on_update": {"stage": "stage + 1", "last_activity_at": "now()"}}, {}, False),
        ({"on_update": {"city": "NULL"}}, {}, True),
        ({"on_update": {"notes": "'touched'"}}, {}, True),
        ({"meanings": {"expired": "notes = 'over'"}}, {"notes": "'over'"}, True),
    ],
)
def test_so_does_any_other_write_that_could(app, upkeep, leads, assignments, removes):
    key = app.add_lead(progress_deadline="2020-01-01", notes="evidence")
    app.configure(tables={"leads": leads}, jobs={EXPIRE: {"set": assignments}})
    upkeep("hold", "add", "leads", key, "--reason", "case 1")
    report = app.run(EXPIRE)
    assert (report.held, report.done) == (removes, not removes)
    assert app.row("leads", key).notes == "evidence"


def test_a_further_column_of_an_heir_casts_doubt_on_the_default_meaning_too(app):
    key = app.add_old_lead()
    app.sql("CREATE TABLE leads_eu (status text) INHERITS (leads)")
    with pytest.raises(UpkeepError, match=r"lacks \(leads_eu.status\)"):
        app.run(SCRUB)
    app.configure(tables={"leads": {"only": True}})
    assert app.run(SCRUB).ids == [key]
