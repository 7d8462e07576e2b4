"""An erasure beside a rule or a restore. Each is stopped at the worst moment, in a real thread."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from orchestration.data_map.archives.restoring import Restore
from orchestration.data_map.archives.writing import BatchArchive
from orchestration.privacy.erasure_pass import ErasurePass
from orchestration.privacy.progress import Progress
from tests.support.application import everything_in
from tests.support.archives import declare, erase, restore, words_in_archive
from tests.support.helpers import eventually
from tests.support.shop import ADDRESS


@pytest.fixture
def stopped(monkeypatch):
    """Runs `work` in a thread, which stops before the method until the block ends."""

    @contextmanager
    def stop(owner, method, work):
        arrived, go_on, real = Event(), Event(), getattr(owner, method)

        def waiting(*arguments, **named):
            arrived.set()
            assert go_on.wait(30)
            return real(*arguments, **named)

        monkeypatch.setattr(owner, method, waiting)
        with ThreadPoolExecutor(2) as threads:
            running = threads.submit(work)
            try:
                assert arrived.wait(30)
                yield threads, running
            finally:
                go_on.set()

    return stop


@pytest.fixture
def customers(shop):
    """The orders are in the archive, and the rule `forget` would take the customers."""
    shop.sql("DELETE FROM invoices; UPDATE customer SET created = '2020-01-01', referrer_id = NULL")
    declare(shop, "forget", table="customer", counts_from="created")
    shop.run("tidy")
    return shop


def until_it_waits_or_ends(app, running):
    eventually(lambda: running.done() or app.count("pg_locks WHERE NOT granted"))


def assert_nothing_stays_or_comes_back(app):
    assert words_in_archive() == ["TWO"]
    assert [restore(app, job).reasons for job in ("forget", "tidy")] == [set(), set()]
    assert "ONE" not in everything_in(app.url).replace("ONE street", "")


@pytest.mark.slow
def test_an_erasure_waits_for_a_batch_that_has_deleted_and_not_committed(customers, stopped):
    with stopped(BatchArchive, "write", lambda: customers.run("forget")) as (threads, _):
        erasing = threads.submit(erase, customers)
        until_it_waits_or_ends(customers, erasing)
    assert erasing.result().state == "done"
    assert_nothing_stays_or_comes_back(customers)


@pytest.mark.slow
def test_a_row_that_is_archived_after_the_erasure_found_it(customers, stopped):
    with stopped(ErasurePass, "carry_out", lambda: erase(customers)) as (_, erasing):
        assert customers.run("forget").done == 2
        assert restore(customers, "forget").refused == {"customer": 1}
    assert erasing.result().state == "done"
    assert_nothing_stays_or_comes_back(customers)


@pytest.mark.slow
def test_rows_that_are_archived_between_the_erasure_and_its_search(shop):
    shop.sql("ALTER TABLE orders ADD copy text; UPDATE orders SET copy = 'to one@example.org'")
    shop.configure(map={"orders": {"not_personal": ["copy"]}})
    declare(shop, "books", table="invoices", counts_from={"sql": "date '2020-01-01'"})
    progress = Progress(erased=lambda _: (shop.run("tidy"), shop.run("books")))
    with shop.open() as core:
        [request] = core.privacy.erase(ADDRESS, progress=progress).requests
    assert request.receipt.unaccepted == ["orders (archived).copy"]
    assert words_in_archive() == ["TWO"]


@pytest.mark.slow
def test_an_erasure_waits_for_a_restore_that_has_read_its_files(customers, stopped):
    customers.run("forget")
    with stopped(Restore, "_count", lambda: restore(customers, "forget")) as (threads, restoring):
        erasing = threads.submit(erase, customers)
        until_it_waits_or_ends(customers, erasing)
    assert (restoring.result().restored, erasing.result().state) == ({"customer": 2}, "done")
    assert customers.row("customer", 1).name is None
    assert_nothing_stays_or_comes_back(customers)
