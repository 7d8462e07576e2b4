"""At full pace a long run takes several batches at once, while they leave each other alone."""

import psycopg
import pytest

from tests.support.application import ago

SCRUB = "pseudonymize_leads"
BATCHES_UNDER_WAY = """SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
WHERE locktype = 'advisory' AND datname = current_database()"""


@pytest.fixture
def keys(app):
    """Fifteen batches of leads, oldest first. `city` gets how many were under way at once."""
    app.configure(retention={"batch_size": 4, "pace": "full", "concurrency": 2})
    app.trigger("leads", f"PERFORM pg_sleep(0.005); NEW.city := ({BATCHES_UNDER_WAY})")
    return [
        app.add_old_lead(protection_until=ago(days=200 - n), email=f"{n}@example.org")
        for n in range(60)
    ]


@pytest.mark.parametrize("concurrency", [1, 2, 3])
def test_each_row_is_changed_once_in_as_many_batches_at_once_as_allowed(app, keys, concurrency):
    app.configure(retention={"concurrency": concurrency})
    assert app.run(SCRUB).ids == keys
    assert sorted(app.audited("pseudonymized")) == sorted(keys)
    assert app.value("SELECT max(city::int) FROM leads") == concurrency
    assert app.value("SELECT count(DISTINCT email) FROM leads WHERE email ^@ 'hmac-'") == 60


def test_a_short_run_takes_one_batch_at_a_time(app, keys):
    assert app.run(SCRUB, limit=40).done == 40
    assert app.value("SELECT max(city::int) FROM leads WHERE phone IS NULL") == 1


@pytest.mark.slow
def test_batches_that_get_in_each_others_way_go_on_in_single_file(app, keys):
    app.sql("CREATE TABLE changes AS SELECT 0 AS counted")
    slow_at_first = "PERFORM pg_sleep(0.3) FROM changes WHERE counted < 3"
    count = f"UPDATE changes SET counted = counted + 1; {slow_at_first}"
    app.trigger("leads", count, "AFTER UPDATE")
    report = app.run(SCRUB)
    assert sorted(report.ids) == sorted(keys)
    assert report.waiting == {}
    assert report.refusals == {}
    assert app.value("TABLE changes") == len(app.audited("pseudonymized")) == 60
    assert app.value("SELECT max(city::int) FROM leads WHERE id > %s", keys[11]) == 1


@pytest.mark.slow
def test_one_address_in_every_batch_under_a_unique_index(app, keys):
    app.sql("UPDATE leads SET email = 'same@example.org' || repeat(' ', id::int)")
    app.sql("CREATE UNIQUE INDEX ON leads (email)")
    assert app.run(SCRUB).done == 60
    assert app.count("leads WHERE email NOT LIKE 'hmac-%#%'") == 1


@pytest.mark.slow
def test_locked_and_refused_rows_block_no_other(app, keys):
    locked, refused = keys[5], keys[10]
    app.sql(f"ALTER TABLE leads ADD CHECK (id <> {refused} OR pseudonymized_at IS NULL)")
    with app.connect() as other:
        other.execute("SELECT FROM leads WHERE id = %s FOR UPDATE", [locked])
        report = app.run(SCRUB)
    assert report.done == 58
    assert list(report.waiting) == [locked]
    assert list(report.refusals) == [refused]
    assert app.audited("locked") == [locked]
    assert app.audited("refused") == [refused]


def test_a_lost_connection_fails_the_run_and_leaves_whole_batches(app, keys):
    cut = f"IF NEW.id = {keys[21]} THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF"
    app.trigger("leads", cut, "AFTER UPDATE")
    with pytest.raises(psycopg.OperationalError):
        app.run(SCRUB)
    changed = app.column("SELECT id::text FROM leads WHERE phone IS NULL ORDER BY leads.id")
    assert changed == keys[:20] + keys[24:28]
    assert sorted(app.audited("pseudonymized")) == sorted(changed)
