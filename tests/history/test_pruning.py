import time

import pytest

from orchestration.audit import Actor
from orchestration.audit.chain import seal
from orchestration.audit.records import totals
from orchestration.audit.verification import verify
from orchestration.common.errors import ConflictError
from orchestration.health.history.pruning import prune_tables
from tests.support.application import ago
from tests.support.order_services import OwnLedger


def prune(app):
    with app.database() as database:
        seal(database)
        pruned = prune_tables(database, app.settings, Actor("prune_history"))
        assert verify(database).problems == []
        with database.transaction() as tx:
            return pruned, totals(tx)


@pytest.mark.slow
def test_only_what_is_finished_and_old_goes(app, serve, upkeep):
    app.configure(slack_webhook_url=serve().url)
    app.add_dispatch(serve().url)
    app.add_dispatches(None, 2)
    app.sweep()
    app.resolve("cancelled", "DL-1")
    app.deliver()
    lead = app.add_lead(progress_deadline=ago(days=1))
    app.run("expire_lead_protection")
    upkeep("hold", "add", "leads", lead, "--reason", "case 1")
    pruned, counters = prune(app)
    assert not any(pruned.values())

    app.configure(history={"working_data": "1ms", "audit": "1ms"})
    time.sleep(0.01)
    pruned, counters_after = prune(app)
    assert (
        pruned.items()
        >= {"dispatch_attempts": 1, "outbox": 2, "events": 4, "dead_letters": 1}.items()
    )
    assert counters.items() <= counters_after.items()
    assert [entry.is_open for entry in app.dead_letters()] == [True]
    assert [message.status for message in app.messages()] == ["waiting"]
    assert app.count("upkeep.active_holds") == 1
    assert app.count("upkeep.audit_records") == 1


def test_a_digest_that_may_still_be_sent_keeps_its_members(app, serve):
    app.configure(slack_webhook_url=serve(500).url, history={"working_data": "1ms"})
    app.add_dispatches(None, 11)
    app.sweep()
    app.deliver()
    assert prune(app)[0]["outbox"] == 0


def test_the_note_of_a_warning_goes_with_its_lead(app):
    gone, kept = (app.add_lead(progress_deadline="2020-01-01") for _ in range(2))
    app.run("warn_lead_progress")
    app.sql("DELETE FROM leads WHERE id = %s", gone)
    with app.open() as upkeep:
        assert upkeep.jobs.runs.prune()["lead_warnings"] == 1
    assert app.column("SELECT lead_key FROM upkeep.lead_warnings") == [kept]


def test_a_late_failure_does_not_revive_an_order_that_was_pruned(app):
    ledger = OwnLedger(app)
    ledger.fail("A", "first", retries=5)
    app.reprocess()
    app.resolve("cancelled", "A")
    app.sql("UPDATE upkeep.orders SET ended_at = now() - interval '1 year'")
    assert prune(app)[0]["orders"] == 1
    with pytest.raises(ConflictError, match="has ended"):
        ledger.fail("A", "late")
    assert app.count("upkeep.orders") == 0
