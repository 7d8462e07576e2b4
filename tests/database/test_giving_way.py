"""A change of the schema never waits long behind Upkeep, and never loses a deadlock to it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from orchestration.common.errors import UpkeepError
from orchestration.data_map.archives.folders import ArchiveFolder
from orchestration.data_map.files import removing
from orchestration.database.giving_way import GaveWayError
from tests.support.helpers import eventually

SLEEPING = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
WAITING = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"
# Without giving way, the statement would keep its lock for an hour.
SLOW_UNTIL_ALTERED = """
CREATE FUNCTION slow() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_sleep(CASE WHEN EXISTS (SELECT FROM pg_attribute WHERE attname = 'added')
                         THEN 0 ELSE 3600 END) IS NOT NULL $$"""


@pytest.fixture
def beside(app):
    app.sql(SLOW_UNTIL_ALTERED)
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit
        app.sql(f"SELECT pg_terminate_backend(pid) FROM {SLEEPING}")


def alter(app, table="leads"):
    app.sql(f"SET lock_timeout = '20s'; ALTER TABLE {table} ADD added int")


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_long_read_is_repeated_after_the_change_and_keeps_its_settings(
    app, beside, through_pgbouncer, is_pooled
):
    def read():
        with app.database() as database, database.transaction(read_only=True) as tx:
            tx.configure(work_mem="7MB")
            tx.lock("kept")
            rows = tx.value("SELECT count(*) FROM leads WHERE slow()")
            return (
                rows,
                tx.value("SHOW work_mem"),
                app.count("pg_locks WHERE locktype = 'advisory'"),
            )

    app.add_lead()
    if is_pooled:
        through_pgbouncer(app)
    reading = beside(read)
    eventually(lambda: app.count(SLEEPING))
    alter(app)
    assert reading.result(30) == (1, "7MB", 1)


def test_a_reader_that_is_busy_elsewhere_holds_nothing_up(app):
    with app.database() as database, database.transaction(read_only=True) as tx:
        tx.value("TABLE leads")
        alter(app)
        assert tx.value("SELECT count(added) FROM leads") == 0


def test_a_writer_that_is_busy_elsewhere_is_rolled_back_and_told(app):
    key = app.add_lead()

    def write(database):
        with database.transaction() as tx:
            tx.run("DELETE FROM leads")
            alter(app)

    with app.database() as database:
        with pytest.raises(GaveWayError):
            write(database)
        with database.transaction() as tx:
            assert tx.column("SELECT id::text FROM leads") == [key]


@pytest.mark.slow
def test_a_transaction_that_keeps_its_locks_is_not_interrupted(app):
    with app.database() as database, database.transaction_that_keeps_locks() as tx:
        tx.run("DELETE FROM leads")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            app.sql("SET lock_timeout = '1500ms'; ALTER TABLE leads ADD added int")


@pytest.mark.parametrize("doing", ["listing", "changing", "checking", "a dry run"])
@pytest.mark.slow
def test_a_rule_gives_way_and_carries_on(app, beside, doing):
    keys = [app.add_old_lead() for _ in range(3)]
    app.configure(tables={"leads": {"meanings": {"converted": "false"}}})
    if doing in ("changing", "a dry run"):
        app.trigger("leads", "PERFORM slow()")
    else:
        app.configure(jobs={"pseudonymize_leads": {"filter": "slow()"}})
    if doing == "checking":
        name = "no_pseudonymization_is_overdue"
        work = beside(lambda: app.check(name)[name].count)
    else:
        work = beside(lambda: app.run("pseudonymize_leads", dry_run=doing == "a dry run").done)
    eventually(lambda: app.count(SLEEPING))
    alter(app)
    assert work.result(30) == 3
    assert app.audited("pseudonymized") == (keys if doing in ("listing", "changing") else [])


@pytest.mark.slow
@pytest.mark.parametrize("order", [("customer", "orders"), ("orders", "customer")])
def test_a_deploy_that_alters_two_tables_never_fails_beside_an_archiving_rule(app, tmp_path, order):
    app.sql("""
        CREATE TABLE customer (id int PRIMARY KEY, email text);
        CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customer,
                             at timestamptz);
        INSERT INTO customer SELECT n, n || '@example.org' FROM generate_series(1, 20) n;
        INSERT INTO orders SELECT n, mod(n, 20) + 1, '2020-01-01' FROM generate_series(1, 600) n""")
    rule = {"table": "orders", "counts_from": "at", "period": "1d", "action": "delete"}
    app.configure(
        rules={"tidy": rule | {"archive": str(tmp_path / "archive")}},
        map={"customer": {"identifiers": {"email": "email"}}, "orders": {"link": "customer_id"}},
        retention={"batch_size": 20, "pace": "full"},
    )
    has_begun = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(app.run, "tidy", progress=lambda _: has_begun.set())
        assert has_begun.wait(30)
        for number in range(2):
            with app.connect() as deploy:
                deploy.execute(f"ALTER TABLE {order[0]} ADD added_{number} int")
                eventually(lambda: app.count(WAITING))
                deploy.execute(f"ALTER TABLE {order[1]} ADD added_{number} int")
                time.sleep(0.3)
        report = run.result(60)
    assert (report.done, report.locked, report.refused) == (600, 0, 0)
    assert sorted(map(int, app.audited("deleted"))) == [*range(1, 601)]
    assert app.value("SELECT sum(rows) FROM upkeep.archive_files") == 600


@pytest.mark.slow
def test_the_search_for_copies_gives_way_and_misses_nothing(app, beside, upkeep):
    app.add_lead(email="someone@example.org")
    app.sql("""
        CREATE TYPE wrapped AS (text text);
        CREATE FUNCTION unwrap(wrapped) RETURNS text LANGUAGE sql AS 'SELECT $1.text WHERE slow()';
        CREATE CAST (wrapped AS text) WITH FUNCTION unwrap;
        CREATE TABLE logs (id int PRIMARY KEY, line wrapped);
        INSERT INTO logs VALUES (1, ROW('from someone@example.org'))""")

    def erase():
        with app.open() as core:
            return core.privacy.erase("someone@example.org").requests[0]

    erasing = beside(erase)
    eventually(lambda: app.count(SLEEPING))
    alter(app, "logs")
    assert erasing.result(30).state == "copies_remain"


def test_the_search_for_rows_that_still_name_a_file_gives_way(app, monkeypatch, tmp_path):
    (tmp_path / "uploads").mkdir()
    for name in ("own.png", "shared.png"):
        (tmp_path / "uploads" / name).write_text("picture")
    app.sql("""CREATE TABLE visits (id int PRIMARY KEY, at timestamptz, picture text);
        INSERT INTO visits VALUES (1, '2020-01-01', 'own.png'), (2, '2020-01-01', 'shared.png'),
                                  (3, now(), 'shared.png')""")
    app.configure(
        map={"visits": {"files": {"picture": str(tmp_path / "uploads")}}},
        rules={
            "tidy": {"table": "visits", "counts_from": "at", "period": "1d", "action": "delete"}
        },
    )
    reader = removing.Reader

    def read_archives_while_a_deploy_comes(*arguments, **named):
        alter(app, "visits")
        return reader(*arguments, **named)

    monkeypatch.setattr(removing, "Reader", read_archives_while_a_deploy_comes)
    with app.open() as core:
        assert core.rules.run("tidy").done == 2
    assert [path.name for path in (tmp_path / "uploads").iterdir()] == ["shared.png"]


@pytest.mark.slow
def test_many_tables_are_looked_at_with_few_locks_and_each_is_judged_by_itself(app, monkeypatch):
    app.sql("CREATE TABLE people (id int PRIMARY KEY, email text)")
    app.sql("INSERT INTO people VALUES (1, 'a@example.org')")
    entries = {"people": {"identifiers": {"email": "email"}}}
    for n in range(150):
        app.sql(
            f"CREATE TABLE t{n} (id int PRIMARY KEY, person_id int REFERENCES people, note text);"
            f"INSERT INTO t{n} VALUES (1, 1, 'a note')"
        )
        entries[f"t{n}"] = {"link": "person_id", "personal": {"note": "null"}}
    app.configure(map=entries)
    app.sql("ALTER TABLE t149 ADD CONSTRAINT filled CHECK (note IS NOT NULL)")
    most, execute = [0], psycopg.Cursor.execute
    locks = "pg_locks JOIN pg_class ON oid = relation WHERE relname ~ '^t[0-9]+$'"

    def counting(cursor, query, *arguments, **options):
        done = execute(cursor, query, *arguments, **options)
        if cursor.connection is not app._connection and ' "public"."t' in str(query):
            most.append(app.count(locks))
        return done

    with app.open() as core, monkeypatch.context() as patched:
        patched.setattr(psycopg.Cursor, "execute", counting)
        errors = [note.text for note in core.health.doctor() if note.level == "error"]
        core.privacy.discover()
        with pytest.raises(UpkeepError, match="filled on t149"):
            core.privacy.erase("a@example.org")
    assert errors == ["The constraint filled on t149 refuses the change"]
    assert 0 < max(most) <= 51
    app.sql("ALTER TABLE t149 DROP CONSTRAINT filled")
    with app.open() as core:
        assert core.privacy.erase("a@example.org").requests[0].state == "done"
    assert app.column("SELECT note FROM t0 UNION SELECT note FROM t149") == [None]


@pytest.mark.slow
def test_a_batch_that_gives_way_after_writing_its_file_is_restored_once(
    app, tmp_path, monkeypatch, upkeep
):
    app.sql("CREATE TABLE visits (id int PRIMARY KEY, at timestamptz)")
    app.sql("INSERT INTO visits VALUES (1, '2020-01-01'), (2, '2020-01-01')")
    rule = {"table": "visits", "counts_from": "at", "period": "1d", "action": "delete"}
    app.configure(rules={"tidy": rule | {"archive": str(tmp_path / "archive")}})
    add = ArchiveFolder.add

    def add_while_a_deploy_comes(*arguments):
        monkeypatch.setattr(ArchiveFolder, "add", add)
        checksum = add(*arguments)
        alter(app, "visits")
        return checksum

    monkeypatch.setattr(ArchiveFolder, "add", add_while_a_deploy_comes)
    assert (app.run("tidy").done, app.audited("deleted")) == (2, ["1", "2"])
    restored = upkeep("archive", "restore", "tidy", "--yes")
    assert (restored.status, app.column("SELECT id FROM visits ORDER BY id")) == (0, [1, 2]), (
        restored
    )
