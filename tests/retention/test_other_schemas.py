"""Rules on tables that are unlike the reference tables."""

from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest

from orchestration import Settings
from orchestration.common.errors import UpkeepError
from orchestration.database import problems
from tests.support.application import ago, everything_in

OLD = "now() - interval '2 years'"


def declare(app, **rule):
    usual = {"table": "notes", "counts_from": "at", "period": "1y", "action": "delete"}
    app.configure(rules={"tidy": usual | rule})


@pytest.fixture
def inherited(app):
    app.sql(
        "CREATE TABLE notes (id int PRIMARY KEY, at timestamptz);"
        "CREATE TABLE notes_history () INHERITS (notes); INSERT INTO notes VALUES (1, now());"
        f"INSERT INTO notes_history VALUES (1, {OLD}), (2, {OLD})"
    )
    declare(app)


def test_a_key_that_names_two_rows_stops_the_run_and_its_check_is_red(app, inherited):
    with pytest.raises(UpkeepError, match=r"inherit from it \(notes_history\).*only = true"):
        app.run("tidy")
    assert app.count("notes") == 3
    assert not app.check("tidy_is_not_overdue")["tidy_is_not_overdue"].passed


def test_a_batch_that_changes_more_rows_than_it_locked_is_rolled_back(app, inherited, monkeypatch):
    monkeypatch.setattr(problems, "_key_repeats", lambda *_: False)
    report = app.run("tidy")
    assert report.refusals == {"1": "its key names more than one row of notes"}
    assert app.column("SELECT id FROM notes") == [1, 1]


def test_a_key_of_two_columns_in_a_partitioned_table(app, upkeep):
    app.sql(
        "CREATE TABLE notes (shop text, id int, at timestamptz, PRIMARY KEY (shop, id))"
        " PARTITION BY LIST (shop); CREATE TABLE a PARTITION OF notes FOR VALUES IN ('a');"
        "CREATE TABLE b PARTITION OF notes DEFAULT; INSERT INTO notes VALUES"
        f" ('a', 1, {OLD}), ('a', 2, now()), ('b', 1, now()), ('b', 2, {OLD}), ('b', 3, {OLD})"
    )
    declare(app, key=["shop", "id"], not_personal=["shop"])
    assert upkeep("hold", "add", "notes", "b, 3", "--reason", "case 1").status == 0
    assert app.run("tidy").ids == ['["a", "1"]', '["b", "2"]']
    assert app.column("SELECT shop || id FROM notes ORDER BY 1") == ["a2", "b1", "b3"]


@pytest.mark.parametrize(
    ("schema", "related", "cause"),
    [
        ("ALTER TABLE notes RENAME TO real; CREATE VIEW notes AS TABLE real", [], "is a view"),
        (
            "CREATE TABLE pairs (id int, a int REFERENCES notes, "
            "b int REFERENCES notes ON DELETE CASCADE)",
            [{"table": "pairs", "link": "a", "action": "delete"}],
            "would cascade into public.pairs",
        ),
    ],
    ids=["view", "second foreign key"],
)
def test_a_delete_that_would_reach_further_is_refused(app, schema, related, cause):
    app.sql(f"CREATE TABLE notes (id int PRIMARY KEY, at timestamptz); {schema}")
    declare(app, related=related)
    with pytest.raises(UpkeepError, match=cause):
        app.run("tidy")


# A column's type, its value, a constant for it, and whether it can take a pseudonym.
TYPES = [
    ("json", '{"a": 1}', "{ }", False),
    ("jsonb", '{"a": 1}', '{"b":2}', False),
    ("text[]", "{a,b}", "{}", False),
    ("mood", "sad", "unknown", False),
    ("short_text", "a", "gone", True),
    ("citext", "A", "Gone", True),
    ("inet", "192.0.2.1", "0.0.0.0", False),
    ("bytea", "abc", "", False),
    ("xml", "<a/>", "<gone/>", False),
    ("numeric(5, 2)", "1.5", "0", False),
    ("pair", "(a,)", "(,)", False),
]


@pytest.mark.slow
def test_each_treatment_works_on_each_type_or_is_refused_beforehand(app):
    app.sql(
        "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'unknown');"
        "CREATE DOMAIN short_text AS varchar(99); CREATE TYPE pair AS (a text, b text)"
    )
    for kind, value, constant, takes_pseudonym in TYPES:
        app.sql(
            "DROP TABLE IF EXISTS notes; CREATE TABLE notes (id int PRIMARY KEY, at date, "
            f"a {kind}, b {kind}, c {kind})"
        )
        app.sql(f"INSERT INTO notes VALUES (1, {OLD}, %s, %s, %s)", value, value, value)
        app.configure(rules=None)
        declare(app, action="scrub", personal={"a": "null", "b": {"constant": constant}})
        assert [app.run("tidy").done, app.run("tidy").due] == [1, 0], kind
        assert app.value(
            f"SELECT num_nulls(a) = 1 AND b::text = %s::{kind}::text FROM notes", constant
        )
        declare(app, action="scrub", personal={"c": "pseudonym"})
        if takes_pseudonym:
            assert app.run("tidy").done == 1
        else:
            with pytest.raises(UpkeepError, match="but a pseudonym is text"):
                app.run("tidy")


@pytest.mark.parametrize(
    ("personal", "cause"),
    [
        ({"shout": "null"}, 'is generated. Fix: make it "derived"'),
        ({"shout": "derived", "doc": "null"}, "generated from columns that stay"),
        ({"doc": {"constant": "gone"}}, "is json, which refuses the value"),
        ({"address": "pseudonym"}, "is mail, which refuses the value"),
        ({"name->first": "null"}, "is not JSON"),
        ({"id": {"constant": "0"}}, "is the key"),
    ],
)
def test_a_treatment_that_cannot_work_is_named(app, personal, cause):
    app.sql(
        "CREATE DOMAIN mail AS text CHECK (VALUE LIKE '%@%'); "
        "CREATE TABLE notes (id int PRIMARY KEY,"
        " at date, name text, shout text GENERATED ALWAYS AS (upper(name)) STORED, "
        "doc json, address mail)"
    )
    declare(app, action="scrub", personal=personal)
    with pytest.raises(UpkeepError, match=cause):
        app.run("tidy")


def test_paths_into_json_and_columns_from_the_map(app):
    app.sql("CREATE TABLE notes (id int PRIMARY KEY, at date, doc json)")
    for key, doc in enumerate(['{"to": {"name": "X", "mail": "x@y"}, "n": 1.10}', '"text"', None]):
        app.sql(f"INSERT INTO notes VALUES (%s, {OLD}, %s)", key, doc)
    app.configure(
        map={"notes": {"personal": {"doc->to->name": "null", "doc->to->>mail": "pseudonym"}}}
    )
    declare(app, action="scrub")
    assert app.run("tidy").ids == ["0"]
    doc = app.value("SELECT doc::text FROM notes WHERE id = 0")
    assert doc.startswith('{"n": 1.10, "to": {"mail": "hmac-sha256:')
    assert doc.endswith('"name": null}}')


@pytest.fixture
def history(app):
    app.sql("CREATE TABLE history (id serial PRIMARY KEY, lead bigint, old jsonb)")
    app.trigger(
        "leads", "INSERT INTO history (lead, old) VALUES (OLD.id, to_jsonb(OLD))", "AFTER UPDATE"
    )


@pytest.mark.parametrize(
    "how", [{"action": "delete"}, {"action": "scrub", "personal": {"old": "null"}}]
)
@pytest.mark.slow
def test_a_history_table_is_named_and_once_listed_ends_up_clean(app, upkeep, history, how):
    assert "Triggers carry the change on to history." in upkeep("doctor").out
    key = app.add_old_lead(phone="MARKER")
    assert "A trigger adds rows to history" in app.run("pseudonymize_leads", dry_run=True).notes[-1]
    with pytest.raises(UpkeepError, match="A trigger adds rows to history"):
        app.run("pseudonymize_leads")
    assert (app.row("leads", key).phone, app.count("history")) == ("MARKER", 0)
    app.configure(tables={"leads": {"related": [{"table": "history", "link": "lead", **how}]}})
    report = app.run("pseudonymize_leads")
    assert report.ids == [key]
    assert report.notes == []
    assert "MARKER" not in everything_in(app.url)


def test_a_dry_run_sees_a_table_whose_name_a_trigger_builds(app):
    app.sql("CREATE TABLE leads_log (old jsonb)")
    app.trigger(
        "leads",
        "EXECUTE format('INSERT INTO %I VALUES ($1)', TG_TABLE_NAME || '_log') USING to_jsonb(OLD)",
    )
    app.add_old_lead()
    assert (
        "Triggers carry the change on to leads_log."
        in app.run("pseudonymize_leads", dry_run=True).notes
    )
    with pytest.raises(UpkeepError, match="A trigger adds rows to leads_log"):
        app.run("pseudonymize_leads")
    assert app.count("leads_log") == 0
    app.configure(map={"leads_log": {}})
    assert app.run("pseudonymize_leads").done == 1


def test_a_dry_run_gives_the_cutoff_and_the_share_and_counts_no_row_that_would_be_refused(app):
    app.sql("ALTER TABLE leads ADD CHECK (phone IS NOT NULL OR city IS NOT NULL)")
    old = {"protection_until": "2025-01-01"}
    refused, done = app.add_old_lead(**old), app.add_old_lead(city="Köln", **old)
    app.add_lead(city="Köln")
    app.configure(timezone="UTC", retention={"pseudonymize_after": "6 months"})
    before = everything_in(app.url)
    report = app.run("pseudonymize_leads", dry_run=True, until=datetime(2025, 8, 31, tzinfo=UTC))
    assert report.notes[0] == (
        "Times before 2025-02-28 00:00 UTC are old enough. Due: 2 of 3 rows in leads (66.7%)."
    )
    assert report.ids == [done]
    assert list(report.refusals) == [refused]
    assert everything_in(app.url) == before


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("6mo", "6mo"),
        ("6 Months", "6mo"),
        ("2w", "14d"),
        ("1.5 years", "18mo"),
        ("6min", "6min"),
        ("1440m", "1d"),
    ],
)
def test_periods_as_people_write_them(typed, meant):
    assert Settings(retention={"purge_after": typed}).retention.model_dump()["purge_after"] == meant


@pytest.mark.parametrize("typed", ["6m", "6 m", "6M"])
def test_a_bare_m_is_refused_wherever_data_is_destroyed(typed):
    rule = {"table": "t", "counts_from": "at", "period": typed, "action": "delete"}
    for given in (
        {"rules": {"tidy": rule}},
        {"retention": {"pseudonymize_after": typed}},
        {"history": {"audit": typed}},
    ):
        with pytest.raises(ValueError, match='"6min" for minutes, or "6mo" for months'):
            Settings(**given)


@pytest.mark.slow
def test_doctor_lists_all_missing_grants_at_once_and_then_tries_the_write(app, upkeep, history):
    role = f"role_{uuid4().hex}"
    app.sql(f"CREATE ROLE {role}")
    app.configure(database={"role": role}, dispatch={"targets": {"biling": {"body": "envelope"}}})
    app.configure(map={"history": {}})
    upkeep("migrate")
    app.add_old_lead()
    app.add_dispatch(None)
    [grants] = [n["fix"] for n in upkeep("doctor", "--json").json if n["area"] == "grants"]
    assert f"GRANT USAGE ON SEQUENCE public.history_id_seq TO {role};" in grants
    app.sql(grants)
    printed = upkeep("doctor")
    assert printed.status == 0, printed.out
    assert "did you mean billing?" in printed.out

    for table, column in (
        ("leads", "phone IS NOT NULL"),
        ("dispatch_errors", "resolved_at IS NULL"),
    ):
        app.sql(
            f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; "
            f"CREATE POLICY p ON {table} USING (true) WITH CHECK ({column})"
        )
    errors = {
        n["area"]: n["text"] for n in upkeep("doctor", "--json").json if n["level"] == "error"
    }
    assert set(errors) == {"pseudonymize_leads", "retry_dispatches"}
    assert all("row-level security" in text for text in errors.values())


@pytest.mark.slow
def test_a_default_meaning_is_spelled_out_with_its_rivals_until_it_is_stated(app, upkeep):
    app.sql("ALTER TABLE leads ADD status text")
    app.add_lead(stage=2, status="QUALIFIED")
    app.add_lead(stage=3, status="CONVERTED")

    def about_converted():
        return next(n for n in upkeep("doctor", "--json").json if "converted means" in n["text"])

    told = (
        "= 2, which holds for 1 of 2 rows. "
        "Other columns that may say so: status (reads like it in 1 row)"
    )
    assert told in about_converted()["text"]
    assert about_converted()["level"] == "warning"
    upkeep("init", "--force")
    assert told in Path("upkeep.toml").read_text()
    app.configure(tables={"leads": {"meanings": {"converted": "status = 'CONVERTED'"}}})
    assert about_converted()["level"] == "info"


def test_pseudonymization_waits_for_the_grace_period_too(app):
    app.configure(retention={"grace": "3d"})
    key = app.add_old_lead(protection_expired=False, progress_deadline=ago(days=99))
    assert app.run("pseudonymize_leads").done == 0
    assert app.run("warn_lead_progress").done == 1
    assert app.run("pseudonymize_leads").done == 0
    found = app.check("no_pseudonymization_is_overdue", "no_lead_is_spared_as_being_worked")
    assert [each.ids for each in found.values()] == [[], [key]]
    app.sql("UPDATE leads SET progress_warning_sent_at = %s", ago(days=4))
    assert app.run("pseudonymize_leads").ids == [key]


def test_scrub_again_cleans_an_active_lead_that_was_pseudonymized(app, upkeep):
    key = app.add_lead(pseudonymized_at="2025-01-01", phone="MARKER")
    untouched = app.add_lead(phone="030")
    assert f"Would scrub 1 lead again: {key}" in upkeep("scrub-again").out
    assert upkeep("scrub-again", "--yes", "--json").json["ids"] == [key]
    assert app.row("leads", key).phone is None
    assert app.row("leads", key).pseudonymized_at.year == 2025
    assert app.row("leads", untouched).phone == "030"


def test_an_archive_that_would_lose_the_columns_of_an_inheriting_table_is_refused(app):
    app.sql(
        "CREATE TABLE notes (id int PRIMARY KEY, at timestamptz);"
        "CREATE TABLE long_notes (body text) INHERITS (notes);"
        f"INSERT INTO notes VALUES (1, {OLD}); INSERT INTO long_notes VALUES (2, {OLD}, 'kept')"
    )
    declare(app, archive="archive")
    with pytest.raises(UpkeepError, match=r"long_notes\.body is not a column of notes"):
        app.run("tidy")
    declare(app, only=True)
    assert app.run("tidy").ids == ["1"]
