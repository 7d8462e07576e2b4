from collections import Counter
from datetime import date, timedelta

import pytest

from orchestration.common.errors import NotApplicableError, UpkeepError
from tests.support.application import ago, ahead, everything_in
from tests.support.helpers import eventually
from tests.support.processes import at_once, worker

EXPIRE, SCRUB, PURGE = "expire_lead_protection", "pseudonymize_leads", "purge_import_jobs"


def overdue_leads(app, count):
    """Oldest first."""
    return [app.add_lead(progress_deadline=ago(hours=n + 1)) for n in range(count)][::-1]


def old_imports(app, count):
    return [
        app.add("import_jobs", status="ARCHIVED", archived_at=ago(days=99)) for _ in range(count)
    ]


def assert_each_once(app, keys):
    events = [str(event["leadId"]) for event in app.events("LeadProtectionExpired")]
    changed = app.column("SELECT id::text FROM leads WHERE protection_expired")
    for seen in (app.audited("expired"), [m.about_key for m in app.messages()], events, changed):
        assert Counter(seen) == Counter(keys)


def test_batch_size_plus_one_oldest_first(app):
    app.configure(retention={"batch_size": 5})
    keys = overdue_leads(app, 6)
    report = app.run(EXPIRE)
    assert report.ids == keys
    assert report.mails == {"manager": 6}
    assert app.column("SELECT keys FROM upkeep.audit_records ORDER BY id") == [keys[:5], keys[5:]]


def test_the_limit_takes_the_oldest(app):
    app.configure(retention={"batch_size": 2})
    keys = overdue_leads(app, 6)
    assert app.run(EXPIRE, limit=3, dry_run=True).ids == keys[:3]
    report = app.run(EXPIRE, limit=3)
    assert report.due == 6
    assert report.ids == keys[:3]


@pytest.mark.slow
def test_two_runs_at_once_do_each_row_once(app):
    app.configure(retention={"batch_size": 7})
    keys = overdue_leads(app, 200)
    assert sum(report.done for report in at_once(*[lambda: app.run(EXPIRE)] * 2)) == 200
    assert_each_once(app, keys)


@pytest.mark.slow
def test_a_kill_in_mid_batch_leaves_whole_batches(app):
    app.configure(retention={"batch_size": 4})
    keys = overdue_leads(app, 10)
    wait = f"IF '{keys[5]}' = ANY (NEW.keys) THEN PERFORM pg_advisory_xact_lock(1); END IF"
    app.trigger("upkeep.audit_records", wait, "BEFORE INSERT")
    app.sql("SELECT pg_advisory_lock(1)")
    with worker(f"run_rule(database, settings, all_rules(settings)['{EXPIRE}'], Actor('job'))"):
        eventually(lambda: app.count("pg_locks WHERE locktype = 'advisory' AND NOT granted"))
    app.sql("SELECT pg_advisory_unlock(1)")
    assert_each_once(app, keys[:4])
    app.run(EXPIRE)
    assert_each_once(app, keys)


def test_a_deadline_that_is_extended_in_mid_run_is_respected(app):
    app.configure(retention={"batch_size": 1})
    first, second = overdue_leads(app, 2)
    extend = "UPDATE leads SET progress_deadline = %s WHERE id = %s"
    assert app.run(EXPIRE, progress=lambda _: app.sql(extend, ahead(days=60), second)).ids == [
        first
    ]


@pytest.mark.slow
def test_a_locked_row_is_reported_and_blocks_no_other(app):
    first, locked, last = overdue_leads(app, 3)
    with app.connect() as other:
        other.execute("SELECT FROM leads WHERE id = %s FOR UPDATE", [locked])
        report = app.run(EXPIRE)
    assert report.ids == [first, last]
    assert report.waiting == {locked: "locked by another transaction"}
    assert app.run(EXPIRE).ids == [locked]


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [("RAISE 'no, %', OLD.company_name", "RaiseException (P0001)"), ("RETURN NULL", "still due")],
)
def test_a_trigger_that_refuses_the_second_of_three_rows(app, refusal, reason):
    first, second, third = overdue_leads(app, 3)
    app.trigger("leads", f"IF NEW.id = {second} THEN {refusal}; END IF")
    report = app.run(EXPIRE)
    assert report.refusals[second].startswith(reason)
    assert "Sample" not in report.refusals[second]
    assert app.audited("refused") == [second]
    assert_each_once(app, [first, third])


def test_a_trigger_that_puts_personal_data_back_is_a_refusal(app):
    key = app.add_old_lead()
    app.trigger("leads", "NEW.phone := OLD.phone")
    assert list(app.run(SCRUB).refusals) == [key]
    assert app.row("leads", key).pseudonymized_at is None


def test_two_leads_with_one_address_under_a_unique_index(app):
    app.sql("CREATE UNIQUE INDEX ON leads (email)")
    first, second = app.add_old_lead(email="a@example.org"), app.add_old_lead(email="A@example.org")
    assert app.run(SCRUB).done == 2
    assert app.row("leads", second).email == f"{app.row('leads', first).email}#{second}"
    assert app.check()["pseudonymized_leads_hold_no_personal_data"].passed


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("ALTER email TYPE varchar(64)", "leads.email holds 64 characters, but needs 65"),
        ("ALTER email TYPE varchar(65), ADD UNIQUE (email)", "but needs 67"),
        ("ALTER phone SET NOT NULL", "ALTER TABLE public.leads ALTER phone DROP NOT NULL;"),
        ("ADD CONSTRAINT has_at CHECK (email LIKE '%@%')", "constraint has_at on leads refuses"),
        ("DROP CONSTRAINT leads_pkey", "leads.id is not unique"),
        ("RENAME phone TO phones", "no column phone (did you mean phones?)"),
    ],
)
def test_a_table_that_would_refuse_the_change_stops_the_run_before_its_first_write(
    app, change, told
):
    app.add_old_lead()
    app.sql(f"ALTER TABLE leads {change}")
    before = everything_in(app.url)
    with pytest.raises(UpkeepError) as raised:
        app.run(SCRUB)
    assert told in str(raised.value)
    assert everything_in(app.url) == before


@pytest.mark.parametrize("timing", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_an_import_that_a_foreign_key_still_holds(app, timing):
    first, held, last = old_imports(app, 3)
    app.sql(f"CREATE TABLE files (job bigint REFERENCES import_jobs {timing})")
    app.sql("INSERT INTO files VALUES (%s)", held)
    report = app.run(PURGE)
    assert report.ids == [first, last]
    assert list(report.refusals) == [held]
    assert "constraint files_job_fkey" in report.refusals[held]


def test_rows_can_be_deleted_from_a_related_table_that_has_no_key_of_its_own(app):
    [key] = old_imports(app, 1)
    app.sql(f"CREATE TABLE tags AS SELECT {key} AS job, generate_series(1, 2) AS tag")
    related = {"table": "tags", "key": "job", "link": "job", "action": "delete"}
    app.configure(tables={"import_jobs": {"related": [related]}})
    assert app.run(PURGE).done == 1
    assert app.count("tags") == 0


def test_a_delete_cascades_only_into_declared_tables(app):
    [key] = old_imports(app, 1)
    app.sql(
        "CREATE TABLE files"
        " (id int PRIMARY KEY, job bigint REFERENCES import_jobs ON DELETE CASCADE);"
        "CREATE TABLE lines (id int PRIMARY KEY, file int REFERENCES files ON DELETE CASCADE);"
        f"INSERT INTO files VALUES (1, {key}); INSERT INTO lines VALUES (1, 1)"
    )
    related = []
    links = {"files": "job", "lines": {"sql": "SELECT job FROM files WHERE files.id = file"}}
    for table, link in links.items():
        with pytest.raises(UpkeepError, match=f"would cascade into public.{table}"):
            app.run(PURGE)
        related.insert(0, {"table": table, "link": link, "action": "delete"})
        app.configure(tables={"import_jobs": {"related": related}})
    assert app.run(PURGE).done == 1
    assert app.count("lines") == 0


@pytest.mark.parametrize("job", [SCRUB, PURGE])
def test_a_job_that_is_not_live_destroys_nothing(app, job):
    app.configure(live=["retry_dispatches"])
    app.add_old_lead()
    old_imports(app, 1)
    with pytest.raises(UpkeepError, match=rf'live = \["retry_dispatches", "{job}"\]'):
        app.run(job)
    assert app.run(job, dry_run=True).done == 1


def test_a_duty_without_its_table_or_switched_off_skips(app):
    app.sql("DROP TABLE import_jobs, users")
    app.configure(jobs={SCRUB: {"enabled": False}})
    for job, reason in {PURGE: "no table import_jobs", SCRUB: "switched off"}.items():
        with pytest.raises(NotApplicableError, match=reason):
            app.run(job)
    overdue_leads(app, 1)
    assert app.run(EXPIRE).done == 1


def test_a_table_that_the_settings_name_must_exist(app):
    app.configure(tables={"import_jobs": {"table": "imprts"}})
    with pytest.raises(UpkeepError, match="There is no table imprts"):
        app.run(PURGE)


@pytest.mark.parametrize(("day", "hours"), [(date(2025, 3, 30), 23), (date(2025, 10, 26), 25)])
def test_on_dst_nights_a_partition_is_a_local_day_and_a_periods_days_are_24_hours(app, day, hours):
    app.sql(f"ALTER DATABASE {app.name} SET TimeZone = 'Europe/Berlin'")
    start, end = (moment.astimezone(ago().tzinfo) for moment in app.settings.day_bounds(day, day))
    assert end - start == timedelta(hours=hours)
    due, _ = (app.add_old_lead(protection_until=end - timedelta(60, minutes=m)) for m in (1, -1))
    started = ago()
    assert app.run(SCRUB, until=end).ids == [due]
    assert app.row("leads", due).pseudonymized_at >= started


def test_an_end_in_the_future_takes_nothing_early(app):
    app.add_lead(progress_deadline=ahead(minutes=1))
    assert app.run(EXPIRE, until=ahead(days=1)).due == 0
