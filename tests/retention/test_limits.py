from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestration.common.errors import UpkeepError
from orchestration.retention import limits
from tests.support.application import ago, ahead
from tests.support.helpers import eventually
from tests.support.replica import stalled_replica

SCRUB = "pseudonymize_leads"


def test_a_run_that_would_take_more_than_its_share_takes_nothing(app):
    keys = [app.add_old_lead(), app.add_old_lead(), app.add_lead()]
    app.configure(jobs={SCRUB: {"max_share": "50%"}})
    with pytest.raises(UpkeepError, match="2 of the 3 rows of leads, and max_share allows 50%"):
        app.run(SCRUB)
    assert "A real run would be refused" in app.run(SCRUB, dry_run=True).notes[2]
    assert app.run(SCRUB, limit=1).ids == keys[:1]


def test_a_presets_filter_binds_its_checks_too(app):
    app.configure(jobs={SCRUB: {"filter": "city = 'Köln'"}})
    chosen, _ = app.add_old_lead(city="Köln"), app.add_old_lead()
    overdue = "no_pseudonymization_is_overdue"
    assert app.check(overdue)[overdue].ids == [chosen]
    assert app.run(SCRUB).ids == [chosen]
    assert app.check(overdue)[overdue].passed


def test_a_rate_makes_small_batches_and_waits_between_them(app, monkeypatch):
    waits = []
    monkeypatch.setattr(
        limits, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits))
    )
    app.configure(jobs={SCRUB: {"rate": 2}})
    for _ in range(5):
        app.add_old_lead()
    assert app.run(SCRUB).done == 5
    assert waits == [0, 1, 1]


@pytest.mark.slow
def test_a_run_waits_while_a_replica_lags(app):
    app.configure(jobs={SCRUB: {"max_replica_lag": "1ms"}})
    with stalled_replica(app) as catch_up, ThreadPoolExecutor(1) as thread:
        key = app.add_old_lead()
        eventually(lambda: app.value("SELECT replay_lag > '1 ms' FROM pg_stat_replication"))
        run = thread.submit(app.run, SCRUB)
        with pytest.raises(TimeoutError):
            run.result(timeout=1)
        assert app.row("leads", key).pseudonymized_at is None
        catch_up()
        assert run.result(timeout=30).ids == [key]


def test_a_column_that_holds_the_expiry_and_a_mail_for_each_row(app):
    Path("gone.txt").write_text("Subject: {{ row.title }} is gone\nSummary: {{ key }}\n\nBye")
    app.sql(
        "CREATE TABLE drafts (id serial PRIMARY KEY, expires timestamptz, owner text, title text)"
    )
    key = app.add("drafts", expires=ago(seconds=5), owner="a@example.org", title="Plan\nBcc: x")
    app.add("drafts", expires=ahead(minutes=5))
    notify = {"to": "owner", "template": "gone", "columns": ["title"]}
    rule = {"table": "drafts", "counts_from": "expires", "period": "0s", "action": "delete"}
    app.configure(outbox={"templates": "."}, rules={"tidy": rule | {"notify": notify}})
    assert app.run("tidy").ids == [key]
    [mail] = app.messages()
    assert mail.recipient == "a@example.org"
    assert mail.subject == "Plan Bcc: x is gone"


def test_many_of_a_rules_mails_to_one_address_make_a_digest(app, mailbox):
    box = mailbox()
    Path("gone.txt").write_text("Subject: Gone\nSummary: draft {{ key }}\n\nBye")
    app.sql("CREATE TABLE drafts AS SELECT n AS id, now() AS at FROM generate_series(1, 11) n")
    app.sql("ALTER TABLE drafts ADD PRIMARY KEY (id)")
    rule = {"table": "drafts", "counts_from": "at", "period": "0s", "action": "delete"}
    notify = {"to": "team@example.org", "template": "gone"}
    app.configure(
        **box.settings, outbox={"templates": "."}, rules={"tidy": rule | {"notify": notify}}
    )
    app.run("tidy")
    app.deliver()
    [mail] = box.mails
    assert "- draft 11" in mail.get_content()
