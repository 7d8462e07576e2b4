"""Every duty on a schema that shares no name with the reference, directly and through PgBouncer."""

from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from orchestration.common.errors import UpkeepError
from orchestration.data_map.pseudonyms import plain_hash
from tests.support.application import everything_in
from tests.support.processes import at_once

CLEAN = "pseudonymized_leads_hold_no_personal_data"
HERE = Path(__file__).parent
SETTINGS = HERE.parents[1] / "docs/examples/upkeep.toml"


@pytest.fixture
def crm(app, upkeep):
    with suppress(psycopg.errors.DuplicateObject):
        app.sql("CREATE ROLE crm_maintenance")
    app.sql((HERE / "schema.sql").read_text())
    app.sql(f"SET TimeZone = 'UTC'; ALTER DATABASE {app.name} SET TimeZone = 'Pacific/Auckland'")
    app.sql("""INSERT INTO "Staff" VALUES ('partner1', 'partner@example.com', 'Partner')""")
    app.configure(SETTINGS.read_text())
    assert upkeep("migrate").status == 0
    return app


@pytest.fixture(params=["directly", "through PgBouncer"])
def connected(request, crm, through_pgbouncer):
    if request.param != "directly":
        through_pgbouncer(crm)
    return crm


def add_lead(app, deadline, months_ago=1, status="OPEN", email=None):
    key = app.value(
        'INSERT INTO "Leads" ("CompanyName", "Owner", "Status", "RegisteredAt", "ProgressDeadline")'
        " VALUES ('Sample', 'partner1', %s, now() - %s * interval '1 month', now() + %s::interval)"
        ' RETURNING "LeadId"::text',
        *(status, months_ago, deadline),
    )
    if email:
        app.sql(
            """INSERT INTO "Contacts" VALUES (DEFAULT, %s, 'MARKER', %s, 'MARKER')""", key, email
        )
        app.sql("""INSERT INTO "Activities" VALUES (DEFAULT, %s, 'call', 'MARKER called')""", key)
    return key


def lead(app, key):
    return app.sql('SELECT * FROM "Leads" WHERE "LeadId" = %s', key)[0]


@pytest.mark.slow
def test_the_doctor_finds_no_problem(connected, upkeep):
    notes = upkeep("doctor", "--json").json
    assert {note["area"] for note in notes if note["level"] in ("error", "warning")} == {
        "channels",
        "daemon",
    }
    assert connected.check()["every_column_is_classed"].ids == []


def test_warning_and_expiry(connected):
    app = connected
    overdue, soon = add_lead(app, "-1 minute"), add_lead(app, "1 minute")
    add_lead(app, "7 days 1 minute")
    add_lead(app, "-1 day", status="WON")
    assert app.run("warn_lead_progress").ids == [overdue, soon]
    assert app.run("expire_lead_protection").ids == [overdue]
    expired = lead(app, overdue)
    assert expired.Status == "EXPIRED"
    assert expired.Owner is None
    assert expired.Version == 2
    assert abs(app.value("SELECT localtimestamp") - expired.WarnedAt).total_seconds() < 3600
    warning, _, expiry = app.messages()
    assert warning.recipient == "partner@example.com"
    assert ("Partner: Partner" in expiry.body) is True


@pytest.mark.slow
def test_pseudonymization_reaches_related_tables_and_survives_the_triggers(connected):
    app = connected
    app.configure(retention={"batch_size": 2, "plain_hash": True})
    addresses = ["marker@example.org", " marker@example.org", "marker2@example.org"]
    keys = [add_lead(app, "-1 year", 12 - n, "EXPIRED", email) for n, email in enumerate(addresses)]
    kept = add_lead(app, "-1 year", 7, "EXPIRED", "kept@example.org")
    assert app.check()["no_pseudonymization_is_overdue"].count == 3
    assert app.run("pseudonymize_leads").ids == keys
    pseudonym = plain_hash(addresses[0])
    assert [lead(app, key).Email for key in keys[:2]] == [pseudonym, f"{pseudonym}#{keys[1]}"]
    assert all(
        kept in line for line in everything_in(app.url).splitlines() if "marker" in line.lower()
    )
    assert all(app.check()[name].passed for name in ("no_pseudonymization_is_overdue", CLEAN))
    app.sql("""INSERT INTO "Activities" VALUES (DEFAULT, %s, 'call', 'again')""", keys[0])
    assert app.check()[CLEAN].ids == [keys[0]]


@pytest.mark.slow
def test_erasure_and_holds(connected, upkeep):
    key = add_lead(connected, "30 days", email="marker@example.org")
    hold = upkeep("hold", "add", "Sales.Contacts", 1, "--reason", "case 1", "--json").json["id"]
    assert upkeep("erase", "marker@example.org", "--yes", "--json").on_receipts(
        "held", "Sales.Leads"
    ) == [key]
    assert upkeep("hold", "release", hold, "--json").on_receipts("erased", "Sales.Leads") == [key]
    assert "marker" not in everything_in(connected.url).lower()


def test_imports_without_an_archived_status_and_an_own_rule(connected):
    app = connected
    app.sql(
        """INSERT INTO "Imports" ("Code", "State", "ExpiresAt", "ArchivedAt") VALUES
           ('a,"{1}', 'done', now() - interval '1 minute', NULL),
           ('b', 'broken', '2020-01-01', NULL),
           ('NULL', 'done', '2020-01-01', '2020-01-01');
           INSERT INTO "Events" VALUES (1, '{}', '2020-01-01'), (2, '{}', now())"""
    )
    app.configure(tables={"import_jobs": {"not_personal": ["Code"]}})
    assert app.run("archive_import_jobs").ids == ['a,"{1}']
    assert app.run("purge_import_jobs").ids == ["NULL"]
    assert app.run("delete_old_events").ids == ["1"]


@pytest.mark.slow
def test_sweeps_and_a_manual_retry(connected, serve):
    app, healthy, dead = connected, serve(), serve(500)
    app.sql("""INSERT INTO "Events" VALUES (1, '{"b": 1.10,  "a": 2}', now())""")
    insert = """INSERT INTO "Deliveries" SELECT n, 1, 'paid', %s, NULL, 2, now()
                FROM generate_series(%s::int, %s) n"""
    app.sql(insert, healthy.url, 1, 300)
    app.sql(insert, dead.url, 301, 301)
    at_once(app.sweep, app.sweep)
    assert sorted(map(int, healthy.ids)) == list(range(1, 301))
    assert healthy.requests[0].body == b'{"b": 1.10,  "a": 2}'
    dead.answer = 200
    app.resolve("manual_retry", "301")
    assert app.sweep() == {"delivered": 1}


@pytest.mark.parametrize(
    "session", [{"app.scope": "own"}, {"app.scope": "own", "app.login": "partner1"}]
)
def test_hidden_rows_are_an_error_and_never_a_green_check(crm, session):
    add_lead(crm, "30 days")
    crm.sql("""INSERT INTO "Leads" ("CompanyName", "RegisteredAt") VALUES ('Unowned', now())""")
    crm.configure(database={"settings": session})
    with pytest.raises(UpkeepError, match="Row-level security keeps rows"):
        crm.run("expire_lead_protection")
    assert "Row-level security" in crm.check()["no_expiry_is_overdue"].error


@pytest.mark.parametrize(
    "policy", ["", "FOR SELECT USING (true)", "USING (current_setting('app.missing') = 'x')"]
)
def test_a_missing_or_failing_policy_is_an_error(crm, policy):
    add_lead(crm, "-1 day")
    crm.sql(
        'DROP POLICY own_or_all ON "Leads";' + (policy and f'CREATE POLICY p ON "Leads" {policy}')
    )
    with pytest.raises(UpkeepError, match="CREATE POLICY upkeep"):
        crm.run("expire_lead_protection")


@pytest.mark.slow
def test_init_drafts_what_it_can_match_and_leaves_the_rest_to_a_person(crm, upkeep):
    assert upkeep("init").status == 2
    assert upkeep("init", "--force").status == 0
    draft = Path("upkeep.toml").read_text()
    for line in (
        'schema = "Sales"\ntable = "Leads"',
        'columns.id = "LeadId"',
        'columns.assigned_to = "Owner"',
        '# TODO: looks personal: personal."EmailNormalised" = "null"',
        '# TODO: "Contacts" refers to it; scrub or delete its rows with [[tables.leads.related]] '
        'and link = "LeadId"',
        "# No table looks like dispatch_errors.",
        "# max_age",
    ):
        assert line in draft
    assert 'set columns.protection_until = "its name"' in upkeep("doctor").out
