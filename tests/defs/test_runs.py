from datetime import timedelta

import dagster as dg
import pytest

from orchestration import build_definitions
from orchestration.defs.conventions import DRY_RUN_TAG, IDLE_TAG, JOB_TAG
from orchestration.defs.history import prune_runs
from orchestration.local.storage import HEAD_TAG
from tests.support.application import ago, ahead, everything_in
from tests.support.helpers import free_port
from tests.support.order_services import OwnLedger

pytestmark = pytest.mark.usefixtures("instance")
SCRUBBED = dg.AssetKey(["upkeep", "pseudonymized_leads"])


def execute(app, job, **options):
    resolved = build_definitions(app.settings).resolve_job_def(job)
    return resolved.execute_in_process(instance=app.dagster, raise_on_error=False, **options)


def backfill(app, first_days_ago, last_days_ago):
    first, last = (
        app.settings.today() - timedelta(days) for days in (first_days_ago, last_days_ago)
    )
    tags = {
        "dagster/asset_partition_range_start": str(first),
        "dagster/asset_partition_range_end": str(last),
    }
    return execute(app, "pseudonymize_leads", tags=tags)


def test_a_sweep_is_a_real_run_with_counts_a_table_and_the_chains_head(
    app, instance, upkeep, serve
):
    app.add_dispatch(serve().url)
    app.add_dispatch(serve(500).url, target_workflow="![x](y) | z")
    assert "would send 2 dispatches" in upkeep("run", "retry_dispatches", "--dry-run").out
    printed = upkeep("run", "retry_dispatches", "--by", "someone", "--json")
    assert (printed.status, printed.json["delivered"], printed.json["failed"]) == (0, 1, 1)
    run = instance.get_run_by_id(printed.json["run_id"])
    assert (run.is_success, run.tags[HEAD_TAG]) == (True, printed.json["audit_head"])
    [seen] = instance.fetch_observations(dg.AssetKey(["upkeep", "dispatch_errors"]), 5).records
    assert r"| \!\[x\](y) \| z | 0 | 1 |" in seen.asset_observation.metadata["by_target"].value
    assert set(app.column("SELECT operator FROM upkeep.audit_records")) == {"someone"}


def test_a_dry_run_writes_nothing_and_materializes_nothing(app, instance, upkeep):
    key = app.add_old_lead()
    before = everything_in(app.url)
    assert upkeep("run", "pseudonymize_leads", "--dry-run", "--json").json["ids"] == [key]
    assert (everything_in(app.url), instance.get_materialized_partitions(SCRUBBED)) == (
        before,
        set(),
    )
    real = upkeep("run", "pseudonymize_leads", "--json").json
    assert (real["ids"], real["summary"]) == (
        [key],
        "LeadMaintenanceJob: pseudonymized 1 rows of leads",
    )
    assert (real["checks_passed"], real["checks_warned"]) == (4, 1)
    assert instance.get_materialized_partitions(SCRUBBED) == {str(app.settings.today())}


def test_a_backfill_is_one_run_and_takes_no_row_that_fell_due_later(app, instance):
    due_then, _ = (app.add_old_lead(protection_until=ago(days=60 + days)) for days in (35, 25))
    app.configure(live=[])
    assert (backfill(app, 40, 30).success, app.audited("pseudonymized")) == (False, [])
    app.configure(live="all")
    started = ago()
    assert (backfill(app, 40, 30).success, app.audited("pseudonymized")) == (True, [due_then])
    assert len(instance.get_materialized_partitions(SCRUBBED)) == 11
    assert app.row("leads", due_then).pseudonymized_at > started


def test_a_run_without_a_partition_takes_today_and_sheds_inherited_tags(app, instance):
    key = app.add_old_lead()
    result = execute(app, "pseudonymize_leads", tags={IDLE_TAG: "true", DRY_RUN_TAG: "true"})
    tags = instance.get_run_by_id(result.run_id).tags
    assert (result.success, app.audited("pseudonymized")) == (True, [key])
    assert (tags[IDLE_TAG], tags[DRY_RUN_TAG]) == ("false", "false")


def test_a_run_with_refused_rows_does_the_rest_and_then_fails(app, upkeep):
    refused, done = app.add_old_lead(), app.add_old_lead()
    app.trigger("leads", f"IF NEW.id = {refused} THEN RAISE 'no'; END IF")
    printed = upkeep("run", "pseudonymize_leads")
    assert (printed.status, app.audited("pseudonymized")) == (1, [done])
    assert f"1 rows were refused. {refused}: RaiseException" in printed.err
    assert upkeep("status", "--json").json["jobs"]["pseudonymize_leads"]["last_success"] is None


def test_the_night_completes_an_erasure_whose_hold_has_ended(app, upkeep):
    key = app.add_lead(email="a@example.org")
    upkeep("hold", "add", "leads", key, "--reason", "case 1")
    upkeep("erase", "a@example.org", "--yes")
    app.sql("UPDATE upkeep.holds SET ends_at = now()")
    assert upkeep("run", "pseudonymize_leads", "--json").json["erased"] == 1


def test_check_compliance_fails_on_red_calls_the_heartbeat_and_skips_what_is_absent(
    app, upkeep, serve
):
    heartbeat = serve()
    app.configure(heartbeat_url=heartbeat.url)
    app.sql("DROP TABLE import_jobs")
    assert upkeep("run", "purge_import_jobs").out.startswith(
        "Skipped: there is no table import_jobs"
    )
    assert upkeep("run", "check_compliance").status == 0
    app.add_old_lead()
    assert upkeep("run", "check_compliance").status == 1
    results = {
        e.check_name: e.passed
        for e in execute(app, "check_compliance").get_asset_check_evaluations()
    }
    assert (results["no_pseudonymization_is_overdue"], "no_purge_is_overdue" in results) == (
        False,
        False,
    )
    assert len(heartbeat.requests) == 3


def test_heads_in_the_run_history_expose_a_chain_that_was_rewritten(app, upkeep):
    upkeep("run", "retry_dispatches")
    assert upkeep("audit", "verify").status == 0
    app.sql("DROP SCHEMA upkeep CASCADE")
    upkeep("migrate")
    assert "was once the head" in upkeep("audit", "verify").out
    assert "audit_chain_holds" in upkeep("run", "check_compliance").out
    assert upkeep("audit", "verify", "--accept-loss", "restored", "--json").json["holds"]


def test_dead_letters_are_resolved_from_the_launchpad(app):
    app.add_dispatches(None, 2)
    app.sweep()

    def launch(**config):
        config |= {"resolution": "cancelled", "operator": "someone"}
        result = execute(
            app,
            "resolve_dead_letters",
            run_config={"ops": {"carry_out_resolution": {"config": config}}},
        )
        return result.success, app.count("upkeep.dead_letters WHERE is_open")

    assert launch() == (False, 2)
    assert launch(kind="dispatch", dry_run=True) == (True, 2)
    assert launch(ids=["DL-1"]) == (True, 1)
    assert launch(ids=["DL-1", "DL-2"]) == (False, 0)


def test_the_report_covers_yesterday_and_can_be_backfilled(app, upkeep):
    yesterday = app.settings.today() - timedelta(1)
    assert upkeep("run", "report_compliance", "--json").json["total_days_without_run"] == 6
    tags = {
        "dagster/asset_partition_range_start": "2025-05-01",
        "dagster/asset_partition_range_end": "2025-05-02",
    }
    assert execute(app, "report_compliance", tags=tags).success
    pages = {path.stem for path in (app.settings.home / "reports").glob("*.html")}
    assert pages == {f"compliance-{day}" for day in (yesterday, "2025-05-01", "2025-05-02")}


def test_pruning_keeps_the_runs_that_matter(app, instance, upkeep):
    def run(job, status="SUCCESS", idle=None):
        tags = {JOB_TAG: job, IDLE_TAG: idle} if idle else {}
        return instance.add_run(
            dg.DagsterRun(job, tags=tags, status=dg.DagsterRunStatus[status])
        ).run_id

    idle = {run("retry_dispatches", idle="true"), run("check_compliance", idle="true")}
    strangers = {run("retry_dispatches")}
    kept = {
        run("retry_dispatches", idle="false"),
        run("deliver_outbox", "FAILURE", idle="true"),
        run("purge_import_jobs", idle="true"),
        run("check_compliance", idle="false"),
        run("check_compliance", idle="true"),
    }
    for days, left in ((13, idle | kept | strangers), (15, kept | strangers), (3660, strangers)):
        prune_runs(instance, app.settings, ahead(days=days))
        assert set(instance.get_run_ids()) == left
    assert upkeep("run", "prune_history").status == 0


def test_pruning_a_run_removes_its_step_logs(app, instance, upkeep):
    run_id = upkeep("run", "retry_dispatches", "--json").json["run_id"]
    assert list(app.settings.home.rglob(f"{run_id}/compute_logs/*.err"))
    prune_runs(instance, app.settings, ahead(days=15))
    assert list(app.settings.home.rglob(run_id)) == []


def test_an_order_run_that_only_finishes_a_decision_is_not_idle(app, instance, upkeep):
    def is_idle():
        run_id = upkeep("run", "reprocess_orders", "--json").json["run_id"]
        return IDLE_TAG in instance.get_run_by_id(run_id).tags

    OwnLedger(app).fail("A", "first", retries=5)
    app.reprocess()
    cut_off = '{"resolution": "cancelled", "by": "someone", "notes": ""}'
    app.sql("UPDATE upkeep.dead_letters SET pending_decision = %s", cut_off)
    assert (is_idle(), app.audited("cancelled"), is_idle()) == (False, ["A"], True)


def test_an_alert_without_a_channel_is_shown_in_the_run_and_a_mail_is_not(app, upkeep):
    app.add_dispatch(None)
    app.add_lead(progress_deadline=ago(days=1))
    app.sweep()
    app.run("expire_lead_protection")
    result = upkeep("run", "deliver_outbox", "--json").json
    [alert] = result["alerts_without_a_channel"]
    assert (result["logged"], alert["alert"]) == (2, "DISPATCH DEAD LETTER")
    assert alert["about"].startswith("Entry: DL-1")


def test_no_personal_data_and_no_secret_is_left_anywhere(app, upkeep, serve, mailbox, tmp_path):
    box, closed = mailbox(), f"127.0.0.1:{free_port()}"
    app.configure(
        **box.settings, manager_email="m@example.com", pseudonym_keys="CANARY-key-0123456789"
    )
    app.configure(
        telegram_token="CANARY", telegram_chat_id="1", telegram_api_url=f"http://{closed}"
    )
    app.configure(order_restart_url=f"http://u:CANARY@{closed}/CANARY")
    person = {
        "email": "CANARY@example.org",
        "phone": "030 CANARY",
        "contact_person": "CANARY",
        "notes": "CANARY",
    }
    keys = [
        app.add_old_lead(**person, protection_expired=False, progress_deadline=ago(days=99))
        for _ in range(3)
    ]
    app.sql(f"ALTER TABLE leads ADD CHECK (id <> {keys[0]} OR NOT protection_expired)")
    app.trigger("leads", f"IF NEW.id = {keys[1]} THEN RAISE 'not %', OLD; END IF")
    echo = serve((500, b"CANARY"))
    for host in (closed, echo.url.removeprefix("http://"), "[bad"):
        app.add_dispatch(f"http://user:CANARY@{host}/?token=CANARY", attempt_count=2)
    OwnLedger(app).fail("A", "first")

    jobs = [job for job in app.settings.job_names if job != "resolve_dead_letters"]
    printed = [upkeep("run", job) for job in jobs]
    app.sql("ALTER TABLE leads DISABLE TRIGGER USER")
    printed += [
        upkeep("run", "pseudonymize_leads"),
        upkeep("status"),
        upkeep("doctor"),
        upkeep("dlq", "list"),
    ]
    app.sql("UPDATE dispatch_errors SET webhook_url = NULL")

    assert [each.status for each in printed].count(1) >= 4
    files = [path for path in (tmp_path / ".upkeep").rglob("*") if path.is_file()]
    files.append(app.cluster.server.folder / "server.log")
    places = {
        "application": everything_in(app.url),
        "Dagster": everything_in(app.dagster_url),
        "terminal": str(printed),
        "mail": "".join(mail.get_content() for mail in box.mails),
        **{str(path): path.read_text(errors="replace") for path in files},
    }
    assert [place for place, text in places.items() if "canary" in text.lower()] == []
