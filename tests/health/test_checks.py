import pytest

from orchestration.health.checks import all_checks
from orchestration.presets import all_rules
from orchestration.privacy.detectors import looks_personal
from orchestration.settings import Settings
from tests.support.application import ago

LEAD = "INSERT INTO leads (company_name, progress_deadline, protection_until{}) VALUES ('x', {})"
IMPORT = "INSERT INTO import_jobs (status, {}) VALUES ({})"
DISPATCH = "INSERT INTO dispatch_errors (event_type, target_workflow, {}) VALUES ('e', 't', {})"
MESSAGE = """INSERT INTO upkeep.outbox (channel, kind, recipient, subject, body, summary, {})
             VALUES ('mail', '', '', '', '', '', {})"""
DEAD = """INSERT INTO upkeep.dead_letters
              (kind, item_id, target, cause, error, attempts, details, created_at)
          VALUES ('outbox', random(), '', '', '', 1, '{{}}', {})"""
REQUEST = """INSERT INTO upkeep.requests
                 (id, type, identifier_kind, requested_by, due_on, due_at, state)
             VALUES (gen_random_uuid(), 'erasure', 'email', 'x', now(), {0}, 'open')"""
ERASURE = f"WITH new AS ({REQUEST} RETURNING id) INSERT INTO upkeep.erasures " + (
    "SELECT id, 'k', '{{}}', 'x', {0} FROM new"
)
FILE = """INSERT INTO upkeep.file_removals (table_name, field, value, created_at)
          VALUES ('uploads', 'path', 'a', {})"""
FAR = "'2999-01-01'"

# A statement that adds an offending row of age {0}, and the age at which it begins to offend.
AGEING = {
    "no_warning_is_overdue": (LEAD.format("", f"{{0}}, {FAR}"), "-7 days +26 hours"),
    "no_expiry_is_overdue": (LEAD.format("", f"{{0}}, {FAR}"), "26 hours"),
    "no_pseudonymization_is_overdue": (LEAD.format("", "NULL, {0}"), "1466 hours"),
    "no_lead_is_spared_as_being_worked": (LEAD.format("", f"{FAR}, {{0}}"), "1440 hours"),
    "no_archival_is_overdue": (IMPORT.format("ttl_expires_at", "'COMPLETED', {0}"), "26 hours"),
    "no_purge_is_overdue": (IMPORT.format("archived_at", "'ARCHIVED', {0}"), "2186 hours"),
    "no_import_is_long_failed_or_stuck": (
        IMPORT.format("created_at", "'PROCESSING', {0}"),
        "168 hours",
    ),
    "no_dispatch_is_overdue": (DISPATCH.format("next_retry_at", "{0}"), "1 hour"),
    "every_exhausted_dispatch_has_a_dead_letter": (
        DISPATCH.format("attempt_count, last_attempt_at", "3, {0}"),
        "15 minutes",
    ),
    "outbox_is_moving": (MESSAGE.format("created_at", "{0}"), "1 hour"),
    "no_dead_letter_is_neglected": (DEAD, "24 hours"),
    "no_erasure_is_overdue": (ERASURE, "26 hours"),
    "no_request_is_near_its_due_date": (REQUEST, "-7 days"),
    "no_file_waits_for_removal": (FILE, "1 hour"),
    "no_failed_order_is_overdue": (
        "INSERT INTO upkeep.orders (order_id, status, content, failed_at) "
        "VALUES (random(), 'failed', '{{}}', {})",
        "140 minutes",
    ),
}
AT_ONCE = {
    "every_protected_lead_has_a_deadline": LEAD.format("", f"NULL, {FAR}"),
    "every_lead_has_a_protection_end": LEAD.format("", f"{FAR}, NULL"),
    "pseudonymized_leads_hold_no_personal_data": LEAD.format(
        ", pseudonymized_at, phone", "NULL, NULL, now(), '030'"
    ),
    "every_completed_import_has_a_time_to_live": IMPORT.format(
        "ttl_expires_at", "'COMPLETED', NULL"
    ),
    "every_archived_import_has_an_archival_time": IMPORT.format("archived_at", "'ARCHIVED', NULL"),
    "every_message_has_a_channel_and_a_recipient": MESSAGE.format("status", "'waiting'"),
    "no_row_is_on_hold": "INSERT INTO upkeep.holds VALUES (DEFAULT, 'leads', '1', 'why', 'who')",
    "every_column_is_classed": "ALTER TABLE leads ADD score integer",
    "every_hold_names_a_row": "INSERT INTO upkeep.holds VALUES (DEFAULT, 'leads', '1', '', '')",
    "no_lead_is_kept_by_a_stopped_clock": LEAD.format(
        ", clock_stopped_at, protection_expired", f"NULL, {FAR}, now(), true"
    ),
    "no_trigger_copies_removed_data": """CREATE TABLE history (old jsonb);
        CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO history VALUES (to_jsonb(OLD)); RETURN NULL; END';
        CREATE TRIGGER keep AFTER UPDATE ON leads FOR EACH ROW EXECUTE FUNCTION keep()""",
    "audit_chain_holds": "UPDATE upkeep.audit_chain SET head_number = head_number + 1",
}


def finding(app, name):
    return app.check(name)[name]


def test_every_check_has_a_case_in_which_it_fails():
    assert {check.name for check in all_checks(Settings())} == {
        *AGEING,
        *AT_ONCE,
        "pseudonyms_are_keyed",
        "nothing_unclassed_looks_personal",
        "obligations_are_exported",
        "every_archived_file_is_there",
        *(f"{job}_is_{what}" for job in all_rules(Settings()) for what in ("fresh", "finished")),
    }


@pytest.mark.parametrize("name", AGEING)
def test_a_check_fails_a_minute_past_its_limit_and_not_before(app, name):
    statement, limit = AGEING[name]
    app.sql("SET TimeZone = 'UTC'")
    for minutes, count in ((-1, 0), (1, 1)):
        app.sql(statement.format(f"now() - interval '{limit}' - interval '{minutes} minutes'"))
        assert finding(app, name).count == count
        assert finding(app, name).error is None


@pytest.mark.parametrize("name", AT_ONCE)
def test_a_check_fails_on_what_it_looks_for(app, name):
    assert finding(app, name).passed
    app.sql(AT_ONCE[name])
    assert finding(app, name).count == 1


def test_unkeyed_pseudonyms_warn_though_a_key_is_set(app):
    key = app.add_lead(email="sha256:n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg=")
    assert finding(app, "pseudonyms_are_keyed").ids == [key]
    app.sql("DELETE FROM leads")
    assert finding(app, "pseudonyms_are_keyed").passed


@pytest.mark.parametrize(
    "left",
    [{"email": "a@example.org"}, {"email": "sha256:a"}, {"notes": ""}, {"contact_person": "X"}],
)
def test_any_personal_column_counts(app, left):
    key = app.add_lead(pseudonymized_at="2025-01-01", **left)
    assert finding(app, "pseudonymized_leads_hold_no_personal_data").ids == [key]


@pytest.mark.slow
def test_a_check_gives_the_count_and_twenty_ids_and_alerts_once_each_way(app):
    for _ in range(25):
        app.add_old_lead()
    found = [app.check()["no_pseudonymization_is_overdue"] for _ in range(2)][-1]
    assert found.count == 25
    assert len(found.ids) == 20
    app.run("pseudonymize_leads")
    app.check()
    app.check()
    assert [message.subject for message in app.messages()] == ["CHECK FAILED", "CHECK RECOVERED"]


def test_a_check_without_its_table_gives_no_result_and_one_that_cannot_look_fails(app):
    app.sql("DROP TABLE import_jobs; ALTER TABLE leads DROP stage")
    found = app.check()
    assert "no_purge_is_overdue" not in found
    assert "no column stage" in found["no_expiry_is_overdue"].error
    assert found["no_dispatch_is_overdue"].passed


def test_a_red_check_that_is_switched_off_is_red_no_more(app, upkeep):
    app.add_old_lead()
    app.add_dispatch(None, next_retry_at=ago(days=1))
    app.check()
    assert len(upkeep("status", "--json").json["red_checks"]) == 2
    app.configure(jobs={"pseudonymize_leads": {"enabled": False}})
    app.check("no_purge_is_overdue")
    assert upkeep("status", "--json").json["red_checks"] == ["no_dispatch_is_overdue"]
    assert {message.subject for message in app.messages()} == {"CHECK FAILED"}


@pytest.mark.slow
def test_a_table_that_was_there_and_is_gone_fails_its_checks_and_its_job(app, upkeep, instance):
    app.add("import_jobs", status="ARCHIVED", archived_at=ago(days=99))
    before = set(app.check())
    for table in ("import_jobs", "leads", "events"):
        app.sql(f"ALTER TABLE {table} RENAME TO {table}_2")
    app.check()
    found = app.check()
    assert set(found) >= before
    assert all(found[name].error for name in set(found) - before)
    for was_red_or_green in ("no_purge_is_overdue", "no_archival_is_overdue"):
        cause = "The table import_jobs was there before, and is gone"
        assert cause in found[was_red_or_green].error
        told = app.messages(f"summary LIKE 'Check: {was_red_or_green} | Error: {cause}%'")
        assert len(told) == 1
    for job, table in (("purge_import_jobs", "import_jobs"), ("retry_dispatches", "events")):
        printed = upkeep("run", job)
        assert printed.status == 1
        assert f"tables.{table}.table" in printed.err
    assert "The table leads was there before" in upkeep("doctor").words

    off = {"enabled": False}
    app.configure(
        tables={"import_jobs": {"table": "import_jobs_2"}, "events": {"table": "events_2"}},
        jobs={"warn_lead_progress": off, "expire_lead_protection": off, "pseudonymize_leads": off},
    )
    assert [each.error for each in app.check().values() if each.error] == []
    assert upkeep("status", "--json").json["red_checks"] == ["no_purge_is_overdue"]


def test_columns_that_no_duty_needs_may_be_there_or_not(app, upkeep):
    assert finding(app, "every_column_is_classed").passed
    app.sql(
        "ALTER TABLE leads DROP business_type, DROP source_campaign;"
        "ALTER TABLE dispatch_errors DROP error_code; ALTER TABLE events DROP event_type"
    )
    assert upkeep("doctor").status == 0


def test_a_new_column_warns_until_it_is_classed(app):
    app.sql('ALTER TABLE leads ADD score integer, ADD "Geburtsdatum" date')
    assert finding(app, "every_column_is_classed").ids == [
        "leads.Geburtsdatum (looks personal)",
        "leads.score",
    ]
    app.configure(
        tables={"leads": {"not_personal": ["score"], "personal": {"Geburtsdatum": "null"}}}
    )
    assert finding(app, "every_column_is_classed").passed


def test_a_new_table_or_column_that_looks_personal_warns_until_it_is_classed(app):
    app.sql("DROP TABLE users, outbox_emails")
    assert finding(app, "nothing_unclassed_looks_personal").passed
    app.sql("CREATE TABLE tips AS SELECT 'ask a@example.org' AS content, NULL::text AS vorname")
    assert finding(app, "nothing_unclassed_looks_personal").ids == [
        "tips.content (email)",
        "tips.vorname (name)",
    ]
    app.configure(map={"tips": {"personal": {"content": "null"}, "not_personal": ["vorname"]}})
    assert finding(app, "nothing_unclassed_looks_personal").passed


def test_names_that_look_personal():
    personal = [
        "mobile_phone",
        "firstName",
        "E_Mail",
        "Straße",
        "PLZ",
        "last_ip",
        "ansprechpartner",
    ]
    assert all(map(looks_personal, personal))
    assert not any(map(looks_personal, ["hotel_stars", "shipping", "score", "zipped_at"]))


def test_status_and_metrics_show_the_red_check_of_a_mapped_table_that_is_gone(app, upkeep):
    app.configure(tables={"dispatch_errors": {"table": "dispatch_errors"}})
    app.sql("ALTER TABLE dispatch_errors RENAME TO deliveries")
    app.check("no_dispatch_is_overdue")
    assert upkeep("status", "--json").json["red_checks"] == ["no_dispatch_is_overdue"]
    assert "Fix: correct tables.dispatch_errors.table" in upkeep("target", "list").err
    with app.open() as core:
        assert b"upkeep_red_checks 1" in core.health.metrics()
