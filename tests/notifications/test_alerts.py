import logging
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

from orchestration.audit import Actor
from orchestration.delivery.messages import channel
from orchestration.health.history.failures import report_failure
from tests.support.application import everything_in
from tests.support.helpers import free_port


@pytest.fixture
def chats(app, serve, monkeypatch):
    monkeypatch.setattr(
        channel, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: None)
    )
    telegram, slack = serve((200, {"ok": True})), serve()
    app.configure(
        telegram_token="123:SECRET",
        telegram_chat_id=42,
        telegram_api_url=telegram.url,
        slack_webhook_url=f"{slack.url}/SECRET",
    )
    return telegram, slack


def dead_letters(app, count=1, **columns):
    for _ in range(count):
        app.add_dispatch(None, **columns)
    app.sweep()


def minutes_of_pause(app):
    wait = app.value("SELECT next_probe_at - now() FROM upkeep.failing_paths")
    return round(wait / timedelta(minutes=1))


def texts(server):
    return [request.json["text"] for request in server.requests]


def test_an_alert_goes_to_every_channel_as_plain_text(app, chats):
    telegram, slack = chats
    dead_letters(app, event_type="<!channel> & {{ 7*7 }}\nNext: forged")
    app.deliver()
    assert "Event: <!channel> & {{ 7*7 }} Next: forged\n" in texts(telegram)[0]
    assert "Event: &lt;!channel&gt; &amp; {{ 7*7 }} Next: forged\n" in texts(slack)[0]
    assert telegram.requests[0].path == "/bot123:SECRET/sendMessage"
    assert telegram.requests[0].json["chat_id"] == "42"
    assert "parse_mode" not in telegram.requests[0].json


def test_a_digest_fits_telegrams_limit(app, chats):
    dead_letters(app, 11, event_type="🎉" * 400)
    app.deliver()
    [text] = texts(chats[0])
    assert len(text.encode("utf-16-le")) <= 2 * 4096
    assert text.endswith("Next: upkeep dlq list")


def test_throttling_is_obeyed_and_costs_no_attempt(app, chats):
    chats[0].answer = (429, {"parameters": {"retry_after": 600}})
    dead_letters(app, 2)
    app.deliver()
    assert len(chats[0].requests) == 1
    assert len(chats[1].requests) == 2
    assert {message.attempts for message in app.messages("channel = 'telegram'")} == {0}
    assert minutes_of_pause(app) == 10
    with app.open() as upkeep:
        assert not upkeep.jobs.outbox.has_work()


def test_a_ticket_webhook_is_left_alone_for_as_long_as_its_503_asks(app, serve):
    tickets = serve((503, b"", {"Retry-After": "600"}))
    app.configure(ticket_webhook_url=tickets.url)
    dead_letters(app, 2)
    app.resolve("escalated", kind="dispatch")
    app.deliver()
    assert len(tickets.requests) == 1
    assert minutes_of_pause(app) == 10


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"description": "Bad Request: TOPIC_CLOSED"}, "the topic is closed"),
        ({"description": "Bad Request: message thread not found"}, "does not know the topic"),
        ({"description": "Bad Request: not enough rights to send text"}, "no right to write"),
        ({"description": "Bad Request: something new"}, "HTTP 400"),
        ({"parameters": {"migrate_to_chat_id": -1001234}}, "UPKEEP_TELEGRAM_CHAT_ID=-1001234"),
    ],
)
def test_a_chat_that_takes_no_message_pauses_telegram(app, chats, answer, cause):
    telegram, slack = chats
    telegram.answer = (400, answer)
    app.configure(outbox={"telegram_topic_id": 7})
    dead_letters(app, 3)
    app.deliver()
    app.deliver()
    assert telegram.requests[0].json["message_thread_id"] == 7
    assert app.messages("status = 'dead'") == []
    [alert] = [text for text in texts(slack) if text.startswith("OUTBOX FAILING")]
    assert cause in alert


def test_a_text_that_telegram_refuses_is_a_dead_letter(app, chats):
    chats[0].answer = (400, {"description": "Bad Request: message is too long"})
    dead_letters(app)
    app.deliver()
    assert app.dead_letters()[-1].cause == "refused"


@pytest.mark.slow
def test_a_failing_channel_alerts_once_and_then_its_recovery(app, chats, caplog):
    telegram, slack = chats
    caplog.set_level(logging.DEBUG)
    app.configure(telegram_api_url=f"http://127.0.0.1:{free_port()}")
    dead_letters(app)
    for round_ in range(3):
        if round_ == 2:
            app.configure(telegram_api_url=telegram.url)
        app.deliver()
        app.sql("UPDATE upkeep.failing_paths SET next_probe_at = now()")
    app.deliver()
    headlines = sorted(text.partition("\n")[0] for text in texts(slack))
    assert headlines == ["DISPATCH DEAD LETTER", "OUTBOX FAILING", "OUTBOX RECOVERED"]
    assert app.messages("status <> 'sent'") == []
    assert "SECRET" not in caplog.text + everything_in(app.url) + "".join(texts(slack))


def test_a_wrong_token_is_a_settings_fault(app, chats):
    chats[0].answer = 401
    dead_letters(app)
    assert "check its URL or token" in app.deliver().settings_faults[0]
    assert app.dead_letters()[-1].kind == "dispatch"


def test_with_the_database_down_a_failed_run_alerts_directly(app, chats):
    app.connect_as(f"postgresql://u:SECRET@127.0.0.1:{free_port()}/gone")
    for _ in range(2):
        report_failure(app.database(), app.settings, Actor("retry_dispatches", "r1"), "it broke")
    [text] = texts(chats[1])
    assert text.startswith("RUN FAILED\nJob: retry_dispatches\nError: it broke\nRun: http")


@pytest.mark.slow
def test_a_recent_alert_goes_out_once_there_is_a_channel_and_turns_no_check_red(app, request):
    dead_letters(app, event_type="old")
    app.sql("UPDATE upkeep.outbox SET next_attempt_at = now() - interval '1 day'")
    dead_letters(app, event_type="recent")
    app.sql("UPDATE upkeep.outbox SET created_at = now() - interval '2 hours'")
    assert app.check("outbox_is_moving")["outbox_is_moving"].passed
    telegram, slack = request.getfixturevalue("chats")
    app.deliver()
    assert texts(telegram) == texts(slack)
    assert ["Event: recent" in text for text in texts(slack)] == [True]
    assert [each.status for each in app.messages()] == ["logged", "sent", "sent"]
