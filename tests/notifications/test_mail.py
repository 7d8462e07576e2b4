import asyncio

import pytest

from orchestration.audit import Actor
from orchestration.health.history.failures import report_failure
from tests.support.application import ago, ahead
from tests.support.helpers import free_port
from tests.support.processes import at_once
from tests.support.servers import tls

RETRY_NOW = "UPDATE upkeep.outbox SET next_attempt_at = now()"
UNSENDABLE = "every_message_has_a_channel_and_a_recipient"
PROBE_NOW = "UPDATE upkeep.failing_paths SET next_probe_at = now()"


def warn(app, address="partner@example.com", leads=1, **columns):
    partner = app.add("users", email=address, first_name="Partner", last_name="One")
    columns = {"assigned_to": partner, "progress_deadline": ahead(days=3)} | columns
    keys = [app.add_lead(**columns) for _ in range(leads)]
    app.run("warn_lead_progress")
    return keys


def mails(app):
    return app.messages("channel = 'mail'")


def statuses(app):
    return [message.status for message in mails(app)]


def alerts(app):
    return app.messages("channel = 'none'")


def test_the_warning_says_what_the_partner_needs(app, mailbox):
    box = mailbox()
    app.configure(**box.settings, base_url="https://crm.example.com/", timezone="UTC")
    deadline = ahead(days=3)
    [key] = warn(app, city="Köln", progress_deadline=deadline, last_activity_at="2026-01-02 12:00Z")
    app.deliver()
    [mail] = box.mails
    assert mail["Subject"] == "Erinnerung: Sample GmbH – Aktivität erforderlich"  # noqa: RUF001
    assert mail.recipients == ["partner@example.com"]
    parts = [
        "Hallo Partner,",
        "Köln",
        "in 3 Tagen",
        f"{deadline:%d.%m.%Y}",
        "02.01.2026",
        "Verlängerung",
    ]
    for part in [*parts, f"https://crm.example.com/leads/{key}"]:
        assert part in mail.get_content()
    assert app.column("SELECT details FROM upkeep.audit_records WHERE action = 'message_sent'") == [
        {"channel": "mail", "template": "lead_progress_warning", "recipient": "user 1"}
    ]


def test_in_english_a_passed_deadline_and_the_expiry(app, mailbox):
    box = mailbox()
    app.configure(**box.settings, manager_email="Sales <m@example.com>", outbox={"language": "en"})
    warn(app, progress_deadline=ago(minutes=1))
    app.run("expire_lead_protection")
    app.deliver()
    warning, expiry = box.mails
    assert "has already passed" in warning.get_content()
    assert expiry["Subject"] == "Lead protection expired: Sample GmbH"
    assert expiry.recipients == ["m@example.com"]
    assert "Partner: Partner One" in expiry.get_content()


@pytest.mark.parametrize(
    "company",
    ["A\r\nBcc: x@example.org", "{{ 7*7 }}", "<!channel>", "=?utf-8?q?a=0ABcc:_x?=", "%s {0}"],
)
def test_a_company_name_stays_text(app, mailbox, company):
    box = mailbox()
    app.configure(**box.settings)
    warn(app, company_name=company)
    app.deliver()
    [mail] = box.mails
    assert company.replace("\r\n", " ") in mail["Subject"]
    assert company.replace("\r\n", " ") in mail.get_content()
    assert mail["Bcc"] is None
    assert mail.recipients == ["partner@example.com"]


def test_a_template_can_be_overridden_and_a_broken_one_changes_nothing(app, tmp_path):
    template = tmp_path / "lead_progress_warning.txt"
    app.configure(outbox={"templates": str(tmp_path)})
    template.write_text("Subject: {{ compnay }}\nSummary: x\n\nx")
    with pytest.raises(Exception, match="compnay"):
        warn(app)
    assert app.count("leads WHERE progress_warning_sent_at IS NOT NULL") == 0
    template.write_bytes("\ufeffSubject: Hi {{ company_name }}\r\nSummary: x\r\n\r\nx".encode())
    app.run("warn_lead_progress")
    assert [message.subject for message in app.messages()] == ["Hi Sample GmbH"]


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.parametrize("trusted", [True, False])
def test_tls_is_verified(app, mailbox, monkeypatch, scheme, trusted):
    context = tls(trust_with=monkeypatch if trusted else None)
    box = mailbox(**{"tls_context" if scheme == "smtp" else "ssl_context": context})
    app.configure(**box.settings | {"smtp_url": f"{scheme}://127.0.0.1:{box.port}"})
    warn(app)
    report = app.deliver()
    assert bool(box.mails) == trusted
    assert any("TLS" in fault for fault in report.settings_faults) != trusted


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_refused_login_costs_the_message_nothing(app, mailbox, monkeypatch):
    box = mailbox(tls_context=tls(trust_with=monkeypatch), password="p@ss%")
    app.configure(**box.settings | {"smtp_url": f"smtp://user:wrong@127.0.0.1:{box.port}"})
    warn(app)
    assert "refused the login" in app.deliver().settings_faults[0]
    assert mails(app)[0].attempts == 0
    app.configure(smtp_url=f"smtp://user:p@ss%@127.0.0.1:{box.port}")
    app.sql(PROBE_NOW)
    app.deliver()
    assert statuses(app) == ["sent"]
    assert len(box.mails) == 1


@pytest.mark.slow
def test_4xx_waits_5xx_is_final_and_neither_blocks_the_rest(app, mailbox):
    box = mailbox(refuse={"later@example.com": 450, "never@example.com": 550})
    app.configure(**box.settings)
    for address in ("later@example.com", "never@example.com", "a@b, c@d", "fine@example.com"):
        warn(app, address)
    app.deliver()
    assert statuses(app) == ["waiting", "dead", "dead", "sent"]
    assert [entry.error for entry in app.dead_letters()] == [
        "the mail server refused the recipient (550)",
        "the recipient is not one usable mail address",
    ]


@pytest.mark.slow
def test_a_message_dies_after_its_attempts_and_keeps_its_id_through_a_retry(app, mailbox):
    box = mailbox(answer="452 4.2.2 The mailbox is full")
    app.configure(**box.settings, outbox={"max_attempts": 2})
    warn(app)
    for _ in range(3):
        app.deliver()
        app.sql(RETRY_NOW)
    assert statuses(app) == ["dead"]
    assert mails(app)[0].attempts == 2
    box.answer = "250 OK"
    app.resolve("manual_retry", kind="outbox")
    app.deliver()
    assert statuses(app) == ["sent"]
    assert mails(app)[0].attempts == 3
    assert box.mails[0]["Message-ID"] == f"<{app.messages()[0].message_id}@example.com>"


@pytest.mark.parametrize("language", ["de", "en"])
def test_more_than_ten_for_one_recipient_become_a_digest(app, mailbox, language):
    box = mailbox()
    app.configure(**box.settings, outbox={"language": language})
    keys = warn(app, "ten@example.com", leads=10) + warn(app, "eleven@example.com", leads=11)
    at_once(app.deliver, app.deliver)
    [digest] = [mail for mail in box.mails if mail["To"] == "eleven@example.com"]
    assert len(box.mails) == 11
    assert digest.get_content().count("- Sample GmbH") == 11
    assert sorted(app.audited("message_sent")) == sorted(keys)


def has_work(app):
    with app.open() as upkeep:
        return upkeep.jobs.outbox.has_work()


@pytest.mark.slow
def test_mail_waits_at_no_cost_for_its_channel_and_then_for_its_recipient(app, mailbox, upkeep):
    warn(app)
    warn(app, None)
    orphan = app.add_lead(progress_deadline=ahead(days=3))
    app.run("warn_lead_progress")
    app.add_lead(progress_deadline=ago(days=1), progress_warning_sent_at=ago(days=9))
    app.run("expire_lead_protection")
    app.deliver()
    assert [(each.status, each.attempts) for each in mails(app)] == [("waiting", 0)] * 4
    assert not has_work(app)
    assert "No channel: 4 mail; set UPKEEP_SMTP_URL" in upkeep("status").words
    assert "Waiting for a channel: 4 mail messages" in upkeep("doctor").words
    assert app.check(UNSENDABLE)[UNSENDABLE].count == 4

    box = mailbox()

    def goes_out_to():
        assert has_work(app)
        app.deliver()
        assert not has_work(app)
        return box.mails[-1].recipients

    app.configure(**box.settings)
    assert goes_out_to() == ["partner@example.com"]
    app.configure(manager_email="manager@example.com")
    assert goes_out_to() == ["manager@example.com"]
    app.sql("UPDATE users SET email = 'late@example.com' WHERE email IS NULL")
    assert goes_out_to() == ["late@example.com"]
    app.sql("UPDATE leads SET assigned_to = 1 WHERE id = %s", orphan)
    assert goes_out_to() == ["partner@example.com"]
    assert statuses(app) == ["sent"] * 4
    assert app.check(UNSENDABLE)[UNSENDABLE].passed


@pytest.mark.slow
def test_what_gets_no_channel_becomes_a_dead_letter_and_its_alert_does_not(app, mailbox, serve):
    def pass_time(period):
        app.sql("UPDATE upkeep.outbox SET next_attempt_at = next_attempt_at - %s::interval", period)

    warn(app)
    app.add_dispatch(None)
    app.sweep()
    app.resolve("escalated", "DL-1")
    pass_time("23 hours 59 minutes")
    assert not has_work(app)
    for _ in range(3):
        pass_time("1 day")
        app.deliver()
    assert not has_work(app)
    assert [(each.target, each.cause) for each in app.dead_letters()[1:]] == [
        ("mail", "no_channel"),
        ("mail", "no_channel"),
        ("ticket", "no_channel"),
    ]
    assert [each.subject for each in alerts(app)[1:]] == ["OUTBOX DEAD LETTER"] * 2

    box, tickets = mailbox(), serve()
    app.configure(**box.settings, ticket_webhook_url=tickets.url)
    app.resolve("manual_retry", kind="outbox")
    app.deliver()
    assert (len(box.mails), len(tickets.requests)) == (1, 1)
    assert statuses(app) == ["sent", "waiting"]
    pass_time("1 day")
    app.deliver()
    assert app.dead_letters()[-1].cause == "no_recipient"


@pytest.mark.slow
def test_mail_is_logged_only_on_request(app, mailbox, upkeep):
    box = mailbox()
    app.configure(**box.settings, outbox={"mail": "log"})
    warn(app)
    warn(app, None)
    assert has_work(app)
    app.deliver()
    assert statuses(app) == ["logged"] * 2
    assert box.mails == []
    assert "Mail is logged, and never sent" in upkeep("doctor").words


def test_mail_can_be_handed_to_the_applications_table(app):
    app.configure(outbox={"mail": "table"})
    app.sql("ALTER TABLE outbox_emails ADD CHECK (recipient_email <> 'no@example.com')")
    warn(app, "no@example.com")
    warn(app)
    at_once(app.deliver, app.deliver)
    [row] = app.sql("TABLE outbox_emails")
    assert row.recipient_email == "partner@example.com"
    assert row.template_name == "lead_progress_warning"
    assert row.status == "PENDING"
    assert row.correlation_id == str(app.messages()[1].message_id)
    assert statuses(app) == ["dead", "sent"]


@pytest.mark.parametrize(
    ("address", "offers_utf8", "sent_to"),
    [
        ("a@straße.example", False, "a@xn--strae-oqa.example"),
        ("a@BÜCHER.example", False, "a@xn--bcher-kva.example"),
        ("jörg@straße.example", True, "jörg@xn--strae-oqa.example"),
        ("jörg@example.org", False, None),
    ],
)
def test_an_international_address(app, mailbox, address, offers_utf8, sent_to):
    box = mailbox(enable_SMTPUTF8=offers_utf8)
    app.configure(**box.settings)
    warn(app, address)
    app.deliver()
    assert [mail.recipients for mail in box.mails] == ([[sent_to]] if sent_to else [])
    assert [mail["To"] for mail in box.mails] == ([sent_to] if sent_to else [])
    assert all("needs SMTPUTF8" in entry.error for entry in app.dead_letters())


@pytest.mark.parametrize("name", ["Acme, Inc.", '"Acme, Inc."', "Müller & Söhne; Köln"])
def test_the_sender_may_have_any_name(app, mailbox, name):
    box = mailbox()
    app.configure(**box.settings | {"mail_from": f"{name} <s@example.org>"})
    warn(app)
    app.deliver()
    [sender] = box.mails[0]["From"].addresses
    assert sender.display_name == name.strip('"')
    assert sender.addr_spec == box.mails[0].sender == "s@example.org"


@pytest.mark.parametrize(
    ("at", "answer"),
    [
        ("recipient", "554 5.7.1"),
        ("recipient", "550 relaying"),
        ("recipient", "454 4.7.1"),
        ("message", "550 5.4.5"),
        ("message", "421 4.3.2"),
        ("message", "451"),
    ],
)
@pytest.mark.slow
def test_a_fault_of_the_server_pauses_mail_and_costs_none_an_attempt(app, mailbox, at, answer):
    addresses = [f"{number}@example.com" for number in range(4)]
    box = mailbox(answer=answer, refuse=at == "recipient" and dict.fromkeys(addresses, answer))
    app.configure(**box.settings, outbox={"max_attempts": 1, "pausing": {"after_failures": 3}})
    for address in addresses:
        warn(app, address)
    app.deliver()
    assert statuses(app) == ["waiting"] * 4
    assert not any(entry.is_open for entry in app.dead_letters())
    [alert] = app.messages("subject = 'OUTBOX FAILING'")
    assert f"Cause: the mail server refused the {at} ({answer[:3]}" in alert.body
    assert "@" not in alert.body
    assert ("mail", "postponed") not in app.deliver().counts, "it backs off"

    box.refuse, box.answer = {}, "250 OK"
    app.sql(PROBE_NOW)
    app.deliver()
    assert statuses(app) == ["sent"] * 4
    about_the_channel = [each.subject for each in alerts(app) if "DEAD" not in each.subject]
    assert about_the_channel == ["OUTBOX FAILING", "OUTBOX RECOVERED"]


def test_a_policy_against_one_recipient_holds_up_no_other(app, mailbox):
    box = mailbox(refuse={"blocked@example.com": "554 5.7.1"})
    app.configure(**box.settings)
    for address in ("blocked@example.com", "a@example.com", "b@example.com"):
        warn(app, address)
    app.deliver()
    assert statuses(app) == ["waiting", "sent", "sent"]
    assert mails(app)[0].attempts == 1
    assert alerts(app) == []


@pytest.mark.parametrize("is_reachable", [False, True])
def test_a_channel_that_stays_down_ends_in_dead_letters(app, mailbox, is_reachable):
    box = mailbox(answer="554 5.7.1")
    app.configure(**box.settings)
    if not is_reachable:
        app.configure(smtp_url=f"smtp://127.0.0.1:{free_port()}")
    warn(app, leads=3)
    app.deliver()
    app.sql(f"{PROBE_NOW}, paused_at = now() - interval '1 day'")
    app.deliver()
    assert [entry.cause for entry in app.dead_letters()] == ["target_down"] * 3
    assert app.count("upkeep.failing_paths") == 0


@pytest.mark.slow
def test_a_server_that_trickles_does_not_outlast_the_deadline(app, mailbox):
    async def trickle(server):
        for _ in range(30):
            await server.push("250-Wait")
            await asyncio.sleep(0.1)
        return "250 OK"

    app.configure(**mailbox(answer=trickle).settings, outbox={"timeout": "500ms"})
    warn(app)
    app.deliver()
    assert mails(app)[0].last_error == "the mail server did not answer in time"


def test_a_run_by_hand_probes_at_once_and_a_pause_alerts_only_once(app, mailbox, upkeep):
    box = mailbox(answer="530 5.7.0")
    app.configure(**box.settings)
    warn(app)
    [cause] = app.deliver().settings_faults
    assert f"mail: {cause}" in upkeep("status").out
    with app.database() as database:
        report_failure(database, app.settings, Actor("deliver_outbox"), cause)
    assert not (app.settings.home / "troubles").exists(), "no RUN FAILED went out"
    box.answer = "250 OK"
    with app.open("a person") as core:
        core.jobs.outbox.deliver()
    assert statuses(app) == ["sent"]
