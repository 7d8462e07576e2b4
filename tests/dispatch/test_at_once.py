"""First deliveries, and sweeps that stay for them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from tests.support.helpers import eventually

SEND = "SELECT upkeep.send('billing', 'paid', %s)::text"
UPGRADE = "INSERT INTO upkeep.migrations (name, checksum) VALUES ('9999', '')"


@pytest.fixture
def receiver(app, serve):
    receiver = serve()
    app.configure(dispatch={"concurrency": 1, "targets": {"billing": {"url": receiver.url}}})
    return receiver


@pytest.fixture
def start(app):
    """Starts a sweep that lingers."""
    with ThreadPoolExecutor(2) as threads:
        yield lambda: threads.submit(app.sweep, linger=True)
        app.sql("DELETE FROM upkeep.sweeps")


def wanted(app):
    with app.open() as upkeep:
        return upkeep.jobs.sweeps.wanted()[0]


def test_send_is_part_of_the_applications_transaction(app, receiver):
    with app.connect() as connection:
        with suppress(ZeroDivisionError), connection.transaction():
            connection.execute(SEND, ["-1"])
            raise ZeroDivisionError
        for number in range(12):
            connection.execute(SEND, [str(number)])
        assert app.sweep() == {}
    assert app.sweep() == {"delivered": 12}
    assert [each.json for each in receiver.requests] == [*range(12)]
    assert app.column("SELECT DISTINCT attempt FROM upkeep.dispatch_attempts") == [1]
    with app.open() as upkeep:
        assert upkeep.jobs.sweeps.unreported_burst() == 0


def test_send_loses_nothing_to_a_missing_url_or_to_other_tables(app, upkeep):
    app.sql(SEND, "{}")
    assert app.sweep() == {"dead_lettered": 1}
    assert "its target has no `url`" in app.dead_letters()[0].error
    app.configure(tables={"dispatch_errors": {"table": "webhooks", "filter": "true"}})
    upkeep("migrate")
    with pytest.raises(psycopg.Error, match="tables of your own"):
        app.sql(SEND, "{}")


@pytest.mark.slow
def test_a_sweep_stays_only_after_work_and_takes_what_follows(app, receiver, start):
    assert start().result(20) == {}
    app.configure(dispatch={"linger": "3s"})
    keys = [app.value(SEND, "1")]
    sweep = start()
    eventually(lambda: receiver.ids == keys and not app.count("upkeep.receiver_leases"))
    keys.append(app.value(SEND, "2"))
    assert (sweep.result(30), receiver.ids) == ({"delivered": 2}, keys)


@pytest.mark.slow
def test_one_is_always_up_and_hands_over_without_a_gap(app, receiver, start):
    app.configure(dispatch={"linger": "always", "time_budget": "1s"})
    assert wanted(app) == 1
    first = start()
    eventually(lambda: app.count("upkeep.sweeps WHERE is_retiring"))
    keys = [app.value(SEND, "1")]
    eventually(lambda: receiver.ids == keys)
    assert (wanted(app), first.done()) == (1, False)

    app.configure(dispatch={"time_budget": "10m"})
    second = start()
    assert (first.result(30), wanted(app)) == ({"delivered": 1}, 0)
    app.add_dispatch(receiver.url, attempt_count=3)
    eventually(app.dead_letters, 30)
    app.sql(UPGRADE)
    assert second.result(30) == {"dead_lettered": 1}


@pytest.mark.slow
def test_stopping_a_sweep_that_waits_is_no_failure(app, receiver, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("orchestration.delivery.webhooks.sweep._PROGRESS_SECONDS", 3)
    app.sql(SEND, "1")
    assert app.sweep(linger=True, progress=stop) == {"delivered": 1}
    assert app.count("upkeep.sweeps") == 0


@pytest.mark.slow
def test_a_sweep_lingers_through_pgbouncer_and_seals_its_records_meanwhile(
    app, receiver, through_pgbouncer, start
):
    through_pgbouncer(app)
    app.configure(dispatch={"linger": "always"})
    sweep, keys = start(), []
    for _ in range(3):
        keys.append(app.value(SEND, "1"))
        eventually(lambda: receiver.ids == keys)
    eventually(lambda: app.count("upkeep.audit_seals") == 3, 30)
    app.sql(UPGRADE)
    assert sweep.result(30) == {"delivered": 3}
