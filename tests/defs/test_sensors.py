from datetime import timedelta

import dagster as dg
import pytest

from orchestration import build_definitions
from orchestration.defs import sensors
from orchestration.defs.conventions import IDLE_TAG
from orchestration.settings.jobs import JOB_TAG
from tests.support.application import ago, ahead, everything_in
from tests.support.helpers import free_port
from tests.support.order_services import OwnLedger

LAUNCHED = {JOB_TAG: "retry_dispatches", "dagster/sensor_name": "dispatches_due"}
Status = dg.DagsterRunStatus


@pytest.fixture
def tick(app, instance):
    def evaluate(name, cursor=None):
        found = build_definitions(app.settings).get_repository_def()
        context = dg.build_sensor_context(
            instance,
            cursor=cursor,
            repository_def=found,
            sensor_name=name,
            resources=found.get_top_level_resources(),
        )
        with context:
            return found.get_sensor_def(name).evaluate_tick(context)

    return evaluate


@pytest.fixture
def carry_out(app, instance):
    """Runs what a tick has asked for, as the daemon would."""

    def run(tick):
        for request in tick.run_requests:
            job = build_definitions(app.settings).resolve_job_def("send_alert")
            job.execute_in_process(request.run_config, instance=instance)
        return tick

    return run


@pytest.fixture
def launches(tick):
    return lambda: len(tick("dispatches_due").run_requests)


def add_run(instance, status, **tags):
    instance.add_run(dg.DagsterRun("retry_dispatches", tags=LAUNCHED | tags, status=status))


@pytest.mark.slow
def test_it_launches_only_while_there_is_work(app, serve, launches):
    app.add_dispatch(serve().url, next_retry_at=ahead(minutes=1))
    assert launches() == 0
    for columns in ({}, {"attempt_count": 3, "next_retry_at": ahead(days=1)}):
        app.add_dispatch(serve(410).url, **columns)
        assert launches() == 1
        app.sweep()
        assert launches() == 0


@pytest.mark.slow
def test_a_paused_target_wakes_it_only_for_a_probe(app, serve, launches):
    app.add_dispatches(serve(503).url, 60)
    app.sweep()
    assert launches() == 0
    app.sql("UPDATE upkeep.failing_paths SET next_probe_at = now()")
    assert launches() == 1


@pytest.mark.slow
def test_a_live_lease_holds_it_back_and_an_old_started_run_does_not(
    app, instance, launches, monkeypatch
):
    app.add_dispatch(None)
    add_run(instance, Status.STARTED)
    assert launches() == 0, "the run may still be starting"
    monkeypatch.setattr(sensors, "SECONDS_TO_START", 0)
    app.sql(
        "INSERT INTO upkeep.sweeps VALUES (gen_random_uuid(), 'run', now() + interval '1 minute')"
    )
    assert launches() == 0
    app.sql("UPDATE upkeep.sweeps SET alive_until = now()")
    assert launches() == 1


@pytest.mark.parametrize(
    ("status", "tags"), [(Status.FAILURE, {}), (Status.SUCCESS, {IDLE_TAG: "true"})]
)
@pytest.mark.slow
def test_after_runs_in_vain_it_backs_off_up_to_five_minutes(
    app, instance, tick, launches, status, tags
):
    app.add_dispatch(None)
    for _ in range(9):
        add_run(instance, status, **tags)
    seconds = int(tick("dispatches_due").skip_message.split()[-2])
    assert timedelta(minutes=4) < timedelta(seconds=seconds) <= timedelta(minutes=5)
    add_run(instance, Status.SUCCESS)
    assert launches() == 1


@pytest.mark.slow
def test_a_large_backlog_launches_several_sweeps_up_to_the_set_number(app, launches):
    app.configure(dispatch={"max_sweeps": 3, "rows_per_sweep": 10})
    counts = []
    for _ in range(4):
        app.add_dispatches(None, 10)
        counts.append(launches())
    assert counts == [1, 2, 3, 3]


@pytest.mark.slow
def test_a_burst_alerts_once_an_hour(app, tick, carry_out):
    app.add_dispatch(None, created_at=ago(minutes=61))
    alerts = []
    for rows, hours in ((10, 0), (1, 0), (1, 0), (0, 1)):
        for _ in range(rows):
            app.add_dispatch(None)
        app.sql(
            "UPDATE upkeep.troubles SET announced_at = announced_at - %s", timedelta(hours=hours)
        )
        carry_out(tick("dispatch_failure_bursts"))
        alerts.append(len(app.messages()))
    assert alerts == [0, 1, 1, 2]


@pytest.mark.slow
def test_evaluating_a_sensor_writes_and_sends_nothing(app, tick, serve, upkeep):
    slack = serve()
    app.configure(slack_webhook_url=slack.url, live=["retry_dispatches"])
    cursors = {"upkeep_run_failures": tick("upkeep_run_failures").cursor}
    for _ in range(11):
        app.add_dispatch(None)
    upkeep("run", "purge_import_jobs")
    before = everything_in(app.url)
    names = [sensor.name for sensor in build_definitions(app.settings).sensors]
    launching = {name for name in names if tick(name, cursors.get(name)).run_requests}
    assert launching == {"dispatches_due", "dispatch_failure_bursts", "upkeep_run_failures"}
    assert everything_in(app.url) == before
    app.connect_as(f"postgresql://127.0.0.1:{free_port()}/gone")
    assert tick("database_outages").run_requests
    assert slack.requests == []
    assert not (app.settings.home / "troubles").exists()


@pytest.mark.slow
def test_an_outage_fails_the_ticks_and_alerts_once_and_so_does_its_end(app, tick, carry_out, serve):
    slack = serve()
    app.configure(slack_webhook_url=slack.url)
    app.connect_as(f"postgresql://someone:CANARY@127.0.0.1:{free_port()}/gone")
    cursor = carry_out(tick("database_outages")).cursor
    carry_out(tick("database_outages", "1"))  # long after the last run
    for name in ("dispatches_due", "dead_letters_changed", "database_outages"):
        with pytest.raises(dg.Failure, match="the database is unreachable") as raised:
            tick(name, cursor)
        assert raised.value.__context__ is None
    app.connect_as(app.url)
    cursor = carry_out(tick("database_outages", cursor)).cursor
    assert tick("database_outages", cursor).run_requests == []
    headlines = [request.json["text"].partition("\n")[0] for request in slack.requests]
    assert headlines == ["DATABASE UNREACHABLE", "DATABASE RECOVERED"]


def test_a_missing_table_skips_and_a_problem_launches_a_run_that_names_it(app, tick, launches):
    app.sql("ALTER TABLE dispatch_errors DROP webhook_url")
    assert launches() == 1
    app.sql("DROP TABLE dispatch_errors")
    assert tick("dispatches_due").skip_message == "there is no table dispatch_errors"


@pytest.mark.slow
def test_the_outbox_sensor_and_the_view_of_open_dead_letters(app, tick, serve):
    app.add_dispatch(None)
    app.sweep()
    assert tick("messages_waiting").run_requests == []
    app.configure(slack_webhook_url=serve().url)
    assert len(tick("messages_waiting").run_requests) == 1
    app.deliver()
    assert tick("messages_waiting").run_requests == []
    first = tick("dead_letters_changed")
    [row] = first.asset_events[0].metadata["by_cause"].records
    assert row.data == {
        "cause": "unusable_url",
        "kind": "dispatch",
        "target": "billing",
        "open": 1,
        "ids": "DL-1",
    }
    assert tick("dead_letters_changed", first.cursor).asset_events == []


@pytest.mark.slow
def test_a_failed_run_alerts_once_and_then_its_recovery(app, tick, carry_out, upkeep):
    cursor = tick("upkeep_run_failures").cursor
    app.configure(live=[])
    for options in ([], [], ["--dry-run"]):
        upkeep("run", "purge_import_jobs", *options)
    for runs in (1, 1, 0):
        ticked = carry_out(tick("upkeep_run_failures", cursor))
        cursor = ticked.cursor
        assert len(ticked.run_requests) == runs
    app.configure(live="all")
    upkeep("run", "purge_import_jobs")
    failed, recovered = app.messages()
    assert "Job: purge_import_jobs\nError: purge_import_jobs is not live" in failed.body
    assert recovered.subject == "JOB RECOVERED"


def test_the_orders_schedule_skips_when_there_is_nothing_to_do(app):
    found = build_definitions(app.settings).get_repository_def()
    schedule = found.get_schedule_def("reprocess_orders_schedule")
    with dg.build_schedule_context(resources=found.get_top_level_resources()) as context:
        OwnLedger(app).fail("waiting", "first", retries=1)
        assert schedule.evaluate_tick(context).skip_message == "No order needs anything."
        OwnLedger(app).fail("due", "first")
        assert len(schedule.evaluate_tick(context).run_requests) == 1


def test_an_outage_alert_counts_as_sent_only_where_it_arrived(app, serve):
    slack, telegram = serve(lambda _: slack.status), serve((200, b'{"ok": true}', {}))
    slack.status = 500
    channels = {"telegram_token": "t", "telegram_chat_id": "1", "telegram_api_url": telegram.url}
    app.configure(slack_webhook_url=slack.url, **channels)

    def report(url):
        app.connect_as(url)
        with app.open() as upkeep:
            upkeep.jobs.alerts.report_outage()
        return len(slack.requests), len(telegram.requests)

    gone = f"postgresql://127.0.0.1:{free_port()}/gone"
    assert report(gone) == (1, 1)
    slack.status = 200
    assert [report(gone), report(gone)] == [(2, 1), (2, 1)]
    slack.status = 500
    assert report(app.url) == (3, 2)
    slack.status = 200
    assert [report(app.url), report(app.url)] == [(4, 2), (4, 2)]
