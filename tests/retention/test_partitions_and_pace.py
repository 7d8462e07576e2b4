"""A batch reads only its own partitions, and a long run rests between its batches."""

import pytest

from orchestration.retention import limits
from orchestration.retention.spool import Batch

RULE = {"table": "visits", "counts_from": "at", "period": "1d", "action": "scrub"}
LEFT = "visits WHERE note IS NOT NULL"


@pytest.fixture
def visits(app):
    """Twelve rows, dealt out in turn to two tenants and none."""
    app.sql("""
        CREATE TABLE visits (id int NOT NULL, tenant text, at timestamptz, note text)
            PARTITION BY LIST (tenant);
        CREATE TABLE visits_a PARTITION OF visits FOR VALUES IN ('a "%') PARTITION BY HASH (at);
        CREATE TABLE visits_a0 PARTITION OF visits_a FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE visits_b PARTITION OF visits FOR VALUES IN ('b');
        CREATE TABLE visits_else PARTITION OF visits DEFAULT;
        INSERT INTO visits SELECT n, (ARRAY['a "%', 'b'])[mod(n - 1, 3) + 1],
            timestamptz '2020-01-01' + n * interval '1.5 s', 'a note'
        FROM generate_series(1, 12) n""")
    app.configure(
        rules={"tidy": RULE | {"personal": {"note": "null"}}}, retention={"batch_size": 4}
    )


def test_a_batch_keeps_to_its_partitions(app, visits):
    def lock_the_first(report):
        if report.done == 4:
            other.execute("SET idle_in_transaction_session_timeout = '20s'; LOCK visits_a0")

    with app.connect() as other:
        assert app.run("tidy", progress=lock_the_first).done == 12
        other.execute("SELECT")  # so the run has not waited for this session to end
    assert app.audited("scrubbed")[:5] == ["1", "4", "7", "10", "2"]
    assert app.count(LEFT) == 0


def test_a_limit_still_takes_the_oldest_rows(app, visits):
    assert app.run("tidy", limit=5).ids == ["1", "2", "3", "4", "5"]


@pytest.mark.slow
def test_a_row_that_moves_to_another_partition_after_the_listing_is_not_missed(app, visits):
    def move(report):
        if report.done == 4:
            app.sql("UPDATE visits SET tenant = 'c' WHERE id = 2")

    assert (app.run("tidy", progress=move).done, app.count(LEFT)) == (12, 0)


def test_a_row_that_a_trigger_moves_with_its_data_is_refused(app, visits):
    app.trigger("visits", "IF NEW.id = 2 THEN NEW.tenant = 'c'; NEW.note = OLD.note; END IF")
    report = app.run("tidy")
    assert (report.done, [*report.refusals]) == (11, ["2"])


@pytest.mark.parametrize(("worked", "rest"), [(0.01, 0.99), (0.5, 1.5), (60, 15)])
def test_the_rest_grows_with_the_time_that_a_batch_took(monkeypatch, worked, rest):
    class Clock:
        monotonic = iter([0, worked]).__next__
        sleep = (rests := []).append

    monkeypatch.setattr(limits, "time", Clock)
    assert len(list(limits.with_rests([Batch(["1"] * 3800)]))) == 1
    assert Clock.rests == [pytest.approx(rest)]


@pytest.mark.parametrize(
    ("pace", "rows", "rests"), [("gentle", 11, 11), ("gentle", 10, 0), ("full", 11, 0)]
)
def test_only_a_long_run_at_the_default_pace_rests(app, monkeypatch, pace, rows, rests):
    app.configure(retention={"batch_size": 1, "pace": pace})
    for _ in range(rows):
        app.add_old_lead()
    sleeps = []

    class Clock:
        monotonic = limits.time.monotonic
        sleep = sleeps.append

    monkeypatch.setattr(limits, "time", Clock)
    assert app.run("pseudonymize_leads").done == rows
    assert len([seconds for seconds in sleeps if seconds]) == rests
