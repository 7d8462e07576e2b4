import pytest

from tests.support.application import ago, ahead
from tests.support.helpers import free_port
from tests.support.processes import at_once
from tests.support.servers import tls

RETRY_NOW = "UPDATE upkeep.outbox SET next_attempt_at = now()"


def warn(app, address="partner@example.com", leads=1, **columns):
    partner = app.add("users", email=address, first_name="Partner", last_name="One")
    columns = {"assigned_to": partner, "progress_deadline": ahead(days=3)} | columns
    keys = [app.add_lead(**columns) for _ in range(leads)]
    app.run("warn_lead_progress")
    return keys


def statuses(app):
    return [(message.status, message.attempts) for message in app.messages()]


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
    assert (len(box.mails), len(report.settings_faults)) == ((1, 0) if trusted else (0, 1))


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_refused_login_costs_the_message_nothing(app, mailbox, monkeypatch):
    box = mailbox(tls_context=tls(trust_with=monkeypatch), password="p@ss%")
    app.configure(**box.settings | {"smtp_url": f"smtp://user:wrong@127.0.0.1:{box.port}"})
    warn(app)
    assert "refused the login" in app.deliver().settings_faults[0]
    assert statuses(app) == [("waiting", 0)]
    app.configure(smtp_url=f"smtp://user:p@ss%@127.0.0.1:{box.port}")
    app.sql(RETRY_NOW)
    app.deliver()
    assert statuses(app) == [("sent", 1)]
    assert len(box.mails) == 1


def test_4xx_waits_5xx_is_final_and_neither_blocks_the_rest(app, mailbox):
    box = mailbox(refuse={"later@example.com": 450, "never@example.com": 550})
    app.configure(**box.settings)
    for address in ("later@example.com", "never@example.com", "a@b, c@d", "fine@example.com"):
        warn(app, address)
    app.deliver()
    assert [status for status, _ in statuses(app)] == ["waiting", "dead", "dead", "sent"]
    assert [entry.error for entry in app.dead_letters()] == [
        "the mail server refused the message (550)",
        "the recipient is not one usable mail address",
    ]


def test_a_message_dies_after_its_attempts_and_keeps_its_id_through_a_retry(app, mailbox):
    box = mailbox()
    down = {"smtp_url": f"smtp://127.0.0.1:{free_port()}"}
    app.configure(**box.settings | down, outbox={"max_attempts": 2})
    warn(app)
    for _ in range(3):
        app.deliver()
        app.sql(RETRY_NOW)
    assert statuses(app) == [("dead", 2)]
    app.configure(**box.settings)
    app.resolve("manual_retry", kind="outbox")
    app.deliver()
    assert statuses(app) == [("sent", 3)]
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


def test_without_a_channel_or_a_recipient_mail_is_logged_never_sent(app, mailbox):
    warn(app)
    app.deliver()
    app.configure(**mailbox().settings)
    warn(app, None)
    app.deliver()
    assert [(m.status, m.last_error) for m in app.messages()] == [
        ("logged", "no channel"),
        ("logged", "no recipient"),
    ]


def test_mail_can_be_handed_to_the_applications_table(app):
    app.configure(outbox={"mail": "table"})
    app.sql("ALTER TABLE outbox_emails ADD CHECK (recipient_email <> 'no@example.com')")
    warn(app, "no@example.com")
    warn(app)
    at_once(app.deliver, app.deliver)
    [row] = app.sql("TABLE outbox_emails")
    assert (row.recipient_email, row.template_name, row.status, row.correlation_id) == (
        *("partner@example.com", "lead_progress_warning", "PENDING"),
        str(app.messages()[1].message_id),
    )
    assert [status for status, _ in statuses(app)] == ["dead", "sent"]
