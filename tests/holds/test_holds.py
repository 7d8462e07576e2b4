import threading

import pytest

from tests.support.application import ago
from tests.support.helpers import eventually

SCRUB = "pseudonymize_leads"
WAITING = "pg_locks WHERE locktype = 'advisory' AND NOT granted"


def hold(app, table, key):
    with app.open("legal") as upkeep:
        return upkeep.holds.place(table, key, "case 1")


@pytest.mark.slow
def test_a_held_row_survives_and_is_counted_apart_until_released(app, upkeep):
    held, free = app.add_old_lead(), app.add_old_lead()
    placed = upkeep("hold", "add", "leads", f"0{held}", "--reason", "case 1", "--json").json
    report = app.run(SCRUB)
    assert report.ids == [free]
    assert report.held == 1
    assert app.audited("held") == [held]
    found = app.check()
    assert found["no_pseudonymization_is_overdue"].count == 0
    assert found["no_pseudonymization_is_overdue"].held == 1
    assert found["no_row_is_on_hold"].ids == [f"leads {held}"]
    assert "case 1" in upkeep("hold", "list").out
    assert upkeep("hold", "release", placed["id"]).status == 0
    assert app.run(SCRUB).ids == [held]


def test_a_hold_with_an_end_ends(app, upkeep):
    key = app.add_old_lead()
    upkeep("hold", "add", "leads", key, "--reason", "x", "--until", app.settings.today())
    assert app.run(SCRUB).done == 0
    app.sql("UPDATE upkeep.holds SET ends_at = now()")
    assert app.run(SCRUB).done == 1


@pytest.mark.parametrize(
    ("arguments", "status", "told"),
    [
        (["lead", "1"], 2, "did you mean leads?"),
        (["leads", "99"], 1, "no row with the key 99"),
        (["leads", "abc"], 1, "no row with the key abc"),
        (["leads", "1", "--until", "2020-01-01"], 2, "has already passed"),
    ],
)
def test_a_hold_that_would_hold_nothing_is_refused(app, upkeep, arguments, status, told):
    app.add_old_lead()
    printed = upkeep("hold", "add", *arguments, "--reason", "x")
    assert printed.status == status
    assert (told in printed.err) is True


def test_a_hold_in_mid_run_waits_for_the_batch_and_stops_the_next(app):
    app.configure(retention={"batch_size": 1})
    first, second = app.add_old_lead(), app.add_old_lead()
    app.trigger("leads", "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1)")
    app.sql("SELECT pg_advisory_lock(1)")
    threads = [
        threading.Thread(target=app.run, args=[SCRUB]),
        threading.Thread(target=hold, args=[app, "leads", second]),
    ]
    for waiting, thread in enumerate(threads, start=1):
        thread.start()
        eventually(lambda waiting=waiting: app.count(WAITING) == waiting)
    app.sql("SELECT pg_advisory_unlock(1)")
    for thread in threads:
        thread.join()
    assert app.audited("pseudonymized") == [first]
    assert app.audited("held") == [second]


def test_a_held_row_is_not_reached_by_a_cascade(app):
    parents = [
        app.add("import_jobs", status="ARCHIVED", archived_at=ago(days=99)) for _ in range(2)
    ]
    app.sql(
        "CREATE TABLE files"
        " (id serial PRIMARY KEY, job bigint REFERENCES import_jobs ON DELETE CASCADE)"
    )
    files = [app.add("files", job=parent) for parent in parents]
    app.configure(
        tables={"import_jobs": {"related": [{"table": "files", "link": "job", "action": "delete"}]}}
    )
    hold(app, "files", files[0])
    report = app.run("purge_import_jobs")
    assert report.ids == [parents[1]]
    assert report.held == 1
    assert app.column("SELECT id::text FROM files") == [files[0]]


def test_nor_by_a_trigger(app):
    lead = app.add_lead()
    app.add("import_jobs", status="ARCHIVED", archived_at=ago(days=99))
    app.trigger("import_jobs", "DELETE FROM leads", "AFTER DELETE")
    hold(app, "leads", lead)
    assert app.run("purge_import_jobs").held == 1
    assert app.count("leads") == 1


def test_a_row_that_is_moved_under_a_held_one_in_mid_run_stays(shop, upkeep, monkeypatch):
    monkeypatch.setattr("orchestration.data_map.holds.protection._SHARE_OF_TIME", 10**9)
    shop.sql("INSERT INTO orders VALUES (3, 1), (4, 1); INSERT INTO items VALUES (3, 1)")
    items = {"table": "items", "key": "order_id", "link": "order_id", "action": "delete"}
    rule = {"table": "orders", "counts_from": "placed", "period": "1y", "action": "delete"}
    related = [items, {"table": "address", "action": "delete"}]
    shop.configure(rules={"tidy": rule | {"related": related}}, retention={"batch_size": 1})
    upkeep("hold", "add", "customer", 2, "--reason", "case 1")

    def move(report):
        shop.sql("UPDATE orders SET customer_id = 2 WHERE id = 3")

    report = shop.run("tidy", progress=move)
    assert (report.ids, report.held) == (["1", "4"], 2)
    assert shop.column("SELECT order_id FROM items ORDER BY 1") == [2, 3]
