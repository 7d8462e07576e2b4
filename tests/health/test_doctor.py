from uuid import uuid4

import pytest

from tests.support.application import ago, everything_in
from tests.support.helpers import free_port
from tests.support.order_services import OwnLedger

ALWAYS_THERE = {"channels", "daemon", "meanings"}


def notes(upkeep, level):
    return [note for note in upkeep("doctor", "--json").json if note["level"] == level]


def test_it_says_what_a_first_run_would_do_and_writes_nothing(app, upkeep, serve):
    receiver = serve()
    app.configure(live=[], order_restart_url=receiver.url)
    app.add_dispatch(receiver.url, created_at=ago(days=9), last_attempt_at=ago(days=9))
    app.add_dispatch(receiver.url)
    app.add_dispatch(receiver.url, attempt_count=3)
    app.add_lead(progress_deadline=ago(days=1))
    app.add_lead(progress_deadline=ago(days=1), progress_warning_sent_at=ago(days=8))
    OwnLedger(app).fail("A", "first")
    before = everything_in(app.url)
    printed = upkeep("doctor")
    for told in (
        "would send 2 dispatches and make 1 dead letter. Over a day old: 1;",
        "dispatch.max_age",
        "would restart 1 order and",
        "2 rows would be expired, with 2 mails",
        "1 lead would expire unwarned; retention.grace",
        'live = ["pseudonymize_leads"]',
    ):
        assert told in printed.out
    assert printed.status == 0
    assert everything_in(app.url) == before
    assert receiver.requests == []


@pytest.mark.parametrize(
    ("damage", "level"),
    [
        ("ALTER TABLE leads ALTER phone SET NOT NULL", "error"),
        ("ALTER TABLE leads ALTER contact_person TYPE varchar(5)", "error"),
        ("ALTER TABLE import_jobs ADD CHECK (status <> 'ARCHIVED')", "error"),
        ("REVOKE DELETE ON import_jobs FROM {role}", "error"),
        ("ALTER TABLE leads ENABLE ROW LEVEL SECURITY", "error"),
        ("DROP INDEX dispatch_errors_next_retry_at_idx", "warning"),
    ],
)
@pytest.mark.slow
def test_the_sql_that_it_offers_fixes_the_problem(app, upkeep, damage, level):
    role = f"role_{uuid4().hex}"
    app.sql(f"CREATE ROLE {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    app.configure(database={"role": role})
    upkeep("migrate")
    app.sql(damage.format(role=role))
    [fix] = {
        note["fix"].rpartition("run: ")[2]
        for note in notes(upkeep, level)
        if note["area"] not in ALWAYS_THERE
    }
    app.sql(fix)
    assert {note["area"] for note in notes(upkeep, level)} <= ALWAYS_THERE


def test_a_constraint_on_several_columns_is_tried_on_the_due_rows(app, upkeep):
    app.sql(
        "ALTER TABLE leads ADD CONSTRAINT reachable CHECK (phone IS NOT NULL OR city IS NOT NULL)"
    )
    app.add_old_lead()
    app.add_old_lead(city="Köln")
    told = notes(upkeep, "warning")[0]["text"]
    assert "1 row of the next batch would be refused" in told
    assert "constraint reachable" in told


@pytest.mark.slow
def test_handing_mail_to_the_application_is_tried_and_rolled_back(app, upkeep):
    app.configure(outbox={"mail": "table"})
    assert notes(upkeep, "error") == []
    assert app.count("outbox_emails") == 0

    app.sql("ALTER TABLE outbox_emails ADD CONSTRAINT only_ours CHECK (created_by = 'app')")
    [problem] = notes(upkeep, "error")
    assert "refuses a trial mail" in problem["text"]
    assert "only_ours" in problem["text"]


@pytest.mark.slow
def test_it_notices_another_retrier(app, upkeep, serve):
    app.add_dispatch(serve(500).url, created_at=ago(hours=1), max_attempts=9)
    app.sweep()
    assert "Something else" not in upkeep("doctor").out
    app.sql("UPDATE dispatch_errors SET attempt_count = 3, last_attempt_at = now()")
    assert "Something else retried 1" in upkeep("doctor").out


def test_pending_migrations_do_not_hide_a_wrong_mapping(app, upkeep):
    app.sql("DROP SCHEMA upkeep CASCADE; ALTER TABLE leads ALTER progress_deadline TYPE text")
    first, second = notes(upkeep, "error")
    assert first["fix"] == "run: upkeep migrate"
    assert second["text"] == "leads.progress_deadline is text, where Upkeep expects timestamptz"


def test_unreachable_channels_are_named_without_their_secrets(app, upkeep, serve, mailbox):
    closed, slack = f"127.0.0.1:{free_port()}", serve()
    app.configure(
        **mailbox().settings,
        slack_webhook_url=slack.url,
        ticket_webhook_url=f"http://{closed}/SECRET",
        telegram_token="SECRET",
        telegram_chat_id="1",
        telegram_api_url=serve(401).url,
    )
    errors = notes(upkeep, "error")
    assert [note["fix"].split()[1] for note in errors] == [
        "UPKEEP_TICKET_WEBHOOK_URL",
        "UPKEEP_TELEGRAM_TOKEN",
    ]
    assert ("SECRET" in str(errors)) is False
    assert slack.requests == []


def test_an_unreachable_database(app, upkeep):
    app.connect_as(f"postgresql://u:CANARY@127.0.0.1:{free_port()}/gone")
    printed = upkeep("doctor")
    assert printed.status == 1
    assert ("unreachable" in printed.out) is True
    assert ("CANARY" in printed.out) is False


@pytest.mark.slow
def test_init_on_the_reference_tables_needs_no_further_edit(app, upkeep, monkeypatch):
    monkeypatch.setenv("UPKEEP_CONFIG", "fresh.toml")
    assert upkeep("init", "--json").json.items() >= {"path": "fresh.toml", "todos": 9}.items()
    assert upkeep("doctor").status == 0
