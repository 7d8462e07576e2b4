from dataclasses import replace
from datetime import timedelta

import dagster as dg
import pytest

from orchestration import build_definitions
from orchestration.core.rules import Rules
from orchestration.core.shared.evidence import gather_evidence
from orchestration.defs.alerts import failure_reason
from orchestration.defs.conventions import DRY_RUN_TAG, IDLE_TAG
from orchestration.defs.history import prune_runs
from orchestration.health.checks import all_checks
from orchestration.local.storage import HEAD_TAG
from orchestration.settings.jobs import JOB_TAG
from tests.support.application import ago, ahead, everything_in
from tests.support.console import Visitor, add_user, running_console
from tests.support.helpers import free_port
from tests.support.order_services import OwnLedger

pytestmark = pytest.mark.usefixtures("instance")
SCRUBBED = dg.AssetKey(["upkeep", "pseudonymized_leads"])


def execute(app, job, **options):
    resolved = build_definitions(app.settings).resolve_job_def(job)
    return resolved.execute_in_process(instance=app.dagster, raise_on_error=False, **options)


def day(app, days_ago):
    return str(app.settings.today() - timedelta(days_ago))


def backfill(app, first_days_ago, last_days_ago, **config):
    tags = {
        "dagster/asset_partition_range_start": day(app, first_days_ago),
        "dagster/asset_partition_range_end": day(app, last_days_ago),
    }
    run_config = {"ops": {"upkeep__pseudonymized_leads": {"config": config}}}
    return execute(app, "pseudonymize_leads", tags=tags, run_config=run_config)


def add_leads_due(app, *days_ago):
    noon = f"12:00 {app.settings.timezone}"
    return [app.add_old_lead(protection_until=f"{day(app, 60 + n)} {noon}") for n in days_ago]


def shown_by_day(instance, key, count):
    records = instance.fetch_materializations(key, 100, ascending=True).records
    latest = {each.partition_key: each.asset_materialization.metadata for each in records}
    return [latest[partition][count].value for partition in sorted(latest)]


def check_state(instance, name):
    key = dg.AssetCheckKey(SCRUBBED, name)
    return instance.get_latest_asset_check_evaluation_record(key).status.value


def failure_of(execution):
    return "".join(map(failure_reason, execution.get_step_failure_events()))


def result_of(execution):
    [first, *_] = (event for event in execution.all_events if event.is_expectation_result)
    return first.step_expectation_result_data.expectation_result


@pytest.mark.slow
def test_runs_and_checks_link_to_the_console(app):
    app.configure(console={"url": "https://upkeep.example.com"})
    execution = execute(app, "archive_import_jobs", partition_key=day(app, 0))
    console = "https://upkeep.example.com/console"
    assert result_of(execution).metadata["console"].url == f"{console}/audit?run={execution.run_id}"
    check = execution.get_asset_check_evaluations()[0]
    assert check.metadata["console"].url == f"{console}/checks#{check.check_name}"


@pytest.mark.slow
def test_a_sweep_is_a_real_run_with_counts_that_add_up_a_table_and_the_chains_head(
    app, instance, upkeep, serve
):
    app.add_dispatch(serve().url)
    app.add_dispatch(serve(500).url, target_workflow="![x](y) | z", attempt_count=2)
    assert "would send 2 dispatches" in upkeep("run", "retry_dispatches", "--dry-run").out
    result = upkeep("run", "retry_dispatches", "--by", "someone", "--json").json
    assert result["summary"] == "2 attempts: 1 delivered, 1 failed. Opened 1 dead letter."
    assert result.items() >= {"delivered": 1, "failed": 1, "dead_lettered": 1}.items()
    run = instance.get_run_by_id(result["run_id"])
    assert run.is_success
    assert run.tags[HEAD_TAG] == result["audit_head"]
    assert run.tags["result"] == result["summary"]
    [seen] = instance.fetch_observations(dg.AssetKey(["upkeep", "dispatch_errors"]), 5).records
    metadata = seen.asset_observation.metadata
    assert metadata["attempts"].value == 2
    failed = {row.data["target"]: row.data["failed"] for row in metadata["by_target"].records}
    assert failed == {"![x](y) | z": 1, "billing": 0}
    assert set(app.column("SELECT operator FROM upkeep.audit_records")) == {"someone"}


@pytest.mark.slow
def test_the_commands_dry_run_leaves_no_trace_on_the_data_the_asset_or_its_checks(
    app, instance, upkeep
):
    key = app.add_old_lead()
    before = everything_in(app.url)
    dry = upkeep("run", "pseudonymize_leads", "--dry-run", "--json").json
    assert dry["ids"] == [key]
    assert dry["summary"].endswith("dry run, would change 1 row of leads (pseudonymized)")
    assert everything_in(app.url) == before
    assert instance.get_asset_records() == []
    real = upkeep("run", "pseudonymize_leads", "--json").json
    assert real["ids"] == [key]
    assert real["summary"] == "LeadMaintenanceJob: pseudonymized 1 row of leads"
    assert real["checks_passed"] > real["checks_failed"] == 0
    assert instance.get_materialized_partitions(SCRUBBED) == {day(app, 0)}


@pytest.mark.slow
def test_a_dry_run_of_the_asset_keeps_a_red_check_red_and_says_what_would_change(app, instance):
    keys = add_leads_due(app, 5, 4)
    before = everything_in(app.url)
    dry = backfill(app, 5, 4, dry_run=True)
    assert dry.success
    assert everything_in(app.url) == before
    assert instance.get_materialized_partitions(SCRUBBED) == set()
    assert check_state(instance, "no_pseudonymization_is_overdue") == "FAILED"
    shown = result_of(dry).metadata
    assert "done" not in shown
    assert shown["would_change"].value == 2
    assert shown["ids"].value == ", ".join(keys)


@pytest.mark.slow
def test_a_preview_counts_each_day_of_a_range_and_names_bad_input(app):
    def preview(**config):
        run_config = {"ops": {"count_due_rows": {"config": config}}}
        return execute(app, "preview_rule", run_config=run_config)

    add_leads_due(app, 9, 5, 3, 1)
    ran = preview(rule="pseudonymize_leads", first_day=day(app, 5), last_day=day(app, 3))
    by_day = result_of(ran).metadata["by_day"].records
    assert [row.data["would_change"] for row in by_day] == [2, 0, 1]
    assert "did you mean pseudonymize_leads" in failure_of(preview(rule="pseudonymize_lead"))
    assert "YYYY-MM-DD" in failure_of(preview(rule="pseudonymize_leads", last_day="May"))


@pytest.mark.slow
def test_a_dry_run_shows_the_rules_notes(app, upkeep, monkeypatch):
    run = Rules.run
    monkeypatch.setattr(Rules, "run", lambda *a, **k: replace(run(*a, **k), notes=["Mind it."]))
    assert "\nMind it.\n" in upkeep("run", "purge_import_jobs", "--dry-run").out
    assert upkeep("run", "purge_import_jobs", "--dry-run", "--json").json["notes"] == ["Mind it."]


@pytest.mark.slow
def test_each_day_shows_its_own_count_and_keeps_it_through_another_backfill(app, instance):
    add_leads_due(app, 8, 7, 7, 5, 5, 5, 4)
    backfill(app, 8, 5)
    assert shown_by_day(instance, SCRUBBED, "done") == [1, 2, 0, 3]
    backfill(app, 7, 4)
    assert shown_by_day(instance, SCRUBBED, "done") == [1, 2, 0, 3, 1]


@pytest.mark.slow
def test_a_day_that_a_limit_left_unfinished_is_not_materialized(app, instance):
    add_leads_due(app, 5, 4, 4, 4)
    limited = backfill(app, 5, 4, limit=2)
    assert result_of(limited).description.endswith("2 rows of leads; 2 beyond the limit")
    assert instance.get_materialized_partitions(SCRUBBED) == {day(app, 5)}
    assert check_state(instance, "no_pseudonymization_is_overdue") == "FAILED"
    backfill(app, 4, 4, limit=2)
    assert shown_by_day(instance, SCRUBBED, "done") == [1, 3]


@pytest.mark.slow
def test_only_a_run_that_catches_up_makes_a_rule_fresh(app, instance):
    add_leads_due(app, 2, 2)
    app.sql("INSERT INTO upkeep.job_successes VALUES ('pseudonymize_leads', %s, '')", ago(days=3))
    for days_ago, limit, state in ((3, 0, "FAILED"), (0, 1, "FAILED"), (0, 0, "SUCCEEDED")):
        assert backfill(app, days_ago, days_ago, limit=limit).success
        assert check_state(instance, "is_fresh") == state


@pytest.mark.slow
def test_an_own_rule_logs_under_its_own_name(app, upkeep):
    app.sql("CREATE TABLE audit_trail (id int PRIMARY KEY, at timestamptz)")
    app.sql("INSERT INTO audit_trail VALUES (1, '2020-01-01')")
    rule = {"table": "audit_trail", "counts_from": "at", "period": "1d", "action": "delete"}
    app.configure(rules={"tidy": rule})
    assert upkeep("run", "tidy").out.startswith("tidy: deleted 1 row of audit_trail\n")


@pytest.mark.slow
def test_a_backfill_is_one_run_and_takes_no_row_that_fell_due_later(app, instance):
    due_then, _ = (app.add_old_lead(protection_until=ago(days=60 + days)) for days in (35, 25))
    app.configure(live=[])
    assert "is not live" in failure_of(backfill(app, 40, 30))
    assert app.audited("pseudonymized") == []
    app.configure(live="all")
    started = ago()
    assert backfill(app, 40, 30).success
    assert app.audited("pseudonymized") == [due_then]
    assert len(instance.get_materialized_partitions(SCRUBBED)) == 11
    assert app.row("leads", due_then).pseudonymized_at > started


@pytest.mark.slow
def test_a_run_without_a_partition_takes_today_and_sheds_inherited_tags(app, instance):
    key = app.add_old_lead()
    result = execute(app, "pseudonymize_leads", tags={IDLE_TAG: "true", DRY_RUN_TAG: "true"})
    tags = instance.get_run_by_id(result.run_id).tags
    assert result.success
    assert app.audited("pseudonymized") == [key]
    assert tags[IDLE_TAG] == tags[DRY_RUN_TAG] == "false"


@pytest.mark.slow
def test_a_run_with_refused_rows_does_the_rest_and_then_fails(app, upkeep):
    refused, done = app.add_old_lead(), app.add_old_lead()
    app.trigger("leads", f"IF NEW.id = {refused} THEN RAISE 'no'; END IF")
    printed = upkeep("run", "pseudonymize_leads")
    assert printed.status == 1
    assert app.audited("pseudonymized") == [done]
    assert f"1 row was refused. {refused}: RaiseException" in printed.err
    assert upkeep("status", "--json").json["jobs"]["pseudonymize_leads"]["last_success"] is None


@pytest.mark.slow
def test_the_night_completes_an_erasure_whose_hold_has_ended(app, upkeep):
    key = app.add_lead(email="a@example.org")
    upkeep("hold", "add", "leads", key, "--reason", "case 1")
    upkeep("erase", "a@example.org", "--yes")
    app.sql("UPDATE upkeep.holds SET ends_at = now()")
    assert upkeep("run", "pseudonymize_leads").status == 0
    assert app.audited("erased") == []
    assert upkeep("run", "follow_up_requests", "--json").json["finished"] == 1
    assert app.audited("erased") == [key]


@pytest.mark.slow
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
    assert results["no_pseudonymization_is_overdue"] is False
    assert "no_purge_is_overdue" not in results
    assert len(heartbeat.requests) == 3


@pytest.mark.slow
def test_heads_in_the_run_history_expose_a_chain_that_was_rewritten(app, upkeep):
    upkeep("run", "retry_dispatches")
    assert upkeep("audit", "verify").status == 0
    app.sql("DROP SCHEMA upkeep CASCADE")
    upkeep("migrate")
    assert "was once the head" in upkeep("audit", "verify").out
    assert "audit_chain_holds" in upkeep("run", "check_compliance").out
    assert upkeep("audit", "verify", "--accept-loss", "restored", "--json").json["holds"]


@pytest.mark.slow
def test_dead_letters_are_resolved_from_the_launchpad(app):
    app.add_dispatches(None, 2)
    app.sweep()

    def launch(**config):
        config |= {"resolution": "cancelled", "operator": "someone"}
        run_config = {"ops": {"carry_out_resolution": {"config": config}}}
        return execute(app, "resolve_dead_letters", run_config=run_config)

    assert "name dead letters by id" in failure_of(launch())
    assert "open ones have: billing" in failure_of(launch(target="biling"))
    assert launch(kind="dispatch", dry_run=True).success
    assert app.count("upkeep.dead_letters WHERE is_open") == 2
    assert launch(ids=["DL-1"]).success
    assert "Could not resolve 1 dead letter." in failure_of(launch(ids=["DL-1", "DL-2"]))
    assert app.count("upkeep.dead_letters WHERE is_open") == 0


@pytest.mark.slow
def test_the_report_covers_yesterday_and_can_be_backfilled(app, instance, upkeep):
    app.sql("UPDATE upkeep.migrations SET applied_at = '2025-01-01'")
    yesterday = app.settings.today() - timedelta(1)
    assert upkeep("run", "report_compliance", "--json").json["total_days_without_run"] == 6
    tags = {
        "dagster/asset_partition_range_start": "2025-05-01",
        "dagster/asset_partition_range_end": "2025-05-02",
    }
    assert execute(app, "report_compliance", tags=tags).success
    pages = {path.stem for path in (app.settings.home / "reports").glob("*.html")}
    assert pages == {f"compliance-{day}" for day in (yesterday, "2025-05-01", "2025-05-02")}
    report = dg.AssetKey(["upkeep", "compliance_report"])
    assert shown_by_day(instance, report, "total_days_without_run") == [6, 6, 6]


@pytest.mark.slow
def test_pruning_keeps_the_runs_that_matter(app, instance, upkeep):
    def run(job, status="SUCCESS", idle=None):
        tags = {JOB_TAG: job, IDLE_TAG: idle} if idle else {}
        return instance.add_run(
            dg.DagsterRun(job, tags=tags, status=dg.DagsterRunStatus[status])
        ).run_id

    idle = {run("retry_dispatches", idle="true"), run("check_compliance", idle="true")}
    strangers = {run("retry_dispatches")}
    delivering = {
        run("retry_dispatches", idle="false"),
        run("deliver_outbox", "FAILURE", idle="true"),
    }
    kept = {
        run("purge_import_jobs", idle="true"),
        run("check_compliance", idle="false"),
        run("check_compliance", idle="true"),
    }

    def left_after(days):
        prune_runs(instance, app.settings, ahead(days=days))
        return set(instance.get_run_ids()) - kept - strangers

    assert (left_after(13), left_after(15)) == (idle | delivering, delivering)
    app.configure(history={"runs": "1y"})
    assert left_after(31) == delivering
    app.configure(history={"runs": None})
    assert left_after(31) == set()
    assert set(instance.get_run_ids()) == kept | strangers
    left_after(3660)
    assert set(instance.get_run_ids()) == strangers
    assert upkeep("run", "prune_history").status == 0


@pytest.mark.slow
def test_pruning_a_run_removes_its_step_logs(app, instance, upkeep):
    run_id = upkeep("run", "retry_dispatches", "--json").json["run_id"]
    assert list(app.settings.home.rglob(f"{run_id}/compute_logs/*.err"))
    prune_runs(instance, app.settings, ahead(days=15))
    assert list(app.settings.home.rglob(run_id)) == []


@pytest.mark.slow
def test_an_order_run_that_only_finishes_a_decision_is_not_idle(app, instance, upkeep):
    def is_idle():
        run_id = upkeep("run", "reprocess_orders", "--json").json["run_id"]
        return IDLE_TAG in instance.get_run_by_id(run_id).tags

    OwnLedger(app).fail("A", "first", retries=5)
    app.reprocess()
    cut_off = '{"resolution": "cancelled", "by": "someone", "notes": ""}'
    app.sql("UPDATE upkeep.dead_letters SET pending_decision = %s", cut_off)
    assert not is_idle()
    assert app.audited("cancelled") == ["A"]
    assert is_idle()
    orders = dg.AssetKey(["upkeep", "reprocessed_orders"])
    assert len(instance.fetch_observations(orders, 5).records) == 2


def test_an_order_that_nobody_restarts_turns_its_check_red(app):
    def look():
        [check] = (each for each in all_checks(app.settings) if each.job == "reprocess_orders")
        with app.open() as upkeep:
            return upkeep.jobs.checks.run([check])[0].get(check)

    assert look() is None, "with no order anywhere it must not be green"
    OwnLedger(app).fail("A", "first", retries=5)
    assert look().passed
    app.sql("UPDATE upkeep.orders SET failed_at = now() - interval '4 hours'")
    assert look().ids == ["A"]
    app.reprocess()
    assert look().passed


@pytest.mark.slow
def test_an_alert_without_a_channel_is_shown_in_the_run_and_a_mail_is_not(app, upkeep):
    app.add_dispatch(None)
    app.add_lead(progress_deadline=ago(days=1))
    app.sweep()
    app.run("expire_lead_protection")
    result = upkeep("run", "deliver_outbox", "--json").json
    [alert] = result["alerts_without_a_channel"]
    assert "Still waiting: 1 mail message without a channel" in result["summary"]
    assert alert["alert"] == "DISPATCH DEAD LETTER"
    assert alert["about"].startswith("Entry: DL-1")


@pytest.mark.slow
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


def test_settings_made_in_python_decide_which_dagster_vouches_for_the_chain(
    app, instance, monkeypatch
):
    lost = f"7:{'0' * 64}"
    instance.add_run(dg.DagsterRun(job_name="job", tags={HEAD_TAG: lost}))
    monkeypatch.delenv("DAGSTER_POSTGRES_URL")
    with app.open() as core:
        assert list(map(str, core.audit.verify().lost_anchors)) == [lost]


def tags_of(app, execution):
    return app.dagster.get_run_by_id(execution.run_id).tags


@pytest.mark.slow
def test_a_list_that_is_cut_says_so_with_the_true_count_and_leads_to_the_rest(app, upkeep):
    app.configure(console={"url": "https://upkeep.example.com"})
    app.sql(
        "INSERT INTO leads (company_name, email, protection_until, protection_expired)"
        " SELECT 'x', 'x@example.org', %s, true FROM generate_series(1, 1203)",
        ago(days=99),
    )
    assert " and 1,183 more\n" in upkeep("run", "pseudonymize_leads", "--dry-run").out
    checks = execute(app, "check_compliance").get_asset_check_evaluations()
    [overdue] = (each for each in checks if each.check_name == "no_pseudonymization_is_overdue")
    assert overdue.metadata["ids"].value.endswith(" and 1,183 more")
    execution = backfill(app, 0, 0)
    shown = result_of(execution).metadata
    assert shown["ids"].value.endswith(" and 1,153 more")
    assert shown["all_ids"].url.endswith(f"/console/audit?run={execution.run_id}")
    assert shown["as_json"].value["cut_from"] == {"ids": 1203}


@pytest.mark.slow
def test_a_run_names_its_person_in_a_tag_and_in_its_result(app):
    for config, person in (({}, "unnamed"), ({"operator": "someone"}, "someone (self-declared)")):
        execution = backfill(app, 1, 0, **config)
        assert tags_of(app, execution)["operator"] == person
        assert result_of(execution).metadata["operator"].value == person
        of_run = "SELECT DISTINCT operator FROM upkeep.audit_records WHERE run_id = %s"
        assert app.column(of_run, execution.run_id) == [person.split()[0]]


@pytest.mark.slow
def test_the_result_of_a_rule_names_the_check_that_it_leaves_red(app):
    add_leads_due(app, 5, 5)
    result = tags_of(app, backfill(app, 5, 5, limit=1))["result"]
    assert result.endswith("1 beyond the limit. Red: no_pseudonymization_is_overdue.")


@pytest.mark.parametrize("job", ["check_compliance", "__ASSET_JOB"])
@pytest.mark.slow
def test_checks_that_are_launched_by_hand_name_what_is_red(app, instance, job):
    app.add_old_lead()
    overdue = dg.AssetCheckKey(SCRUBBED, "no_pseudonymization_is_overdue")
    whole = build_definitions(app.settings).get_repository_def().get_job(job)
    chosen = whole.get_subset(asset_selection=set(), asset_check_selection={overdue})
    execution = chosen.execute_in_process(instance=instance, tags={JOB_TAG: ""})
    assert tags_of(app, execution)["result"].endswith(f"1 failed. Red: {overdue.name}.")


@pytest.mark.slow
def test_a_run_that_fails_early_has_a_result(app):
    app.configure(live=[])
    assert tags_of(app, backfill(app, 0, 0))["result"].startswith(
        "Failed: pseudonymize_leads is not"
    )


@pytest.mark.slow
def test_work_that_a_limit_left_never_reads_as_finished(app, instance):
    def reported():
        with app.open() as upkeep:
            evidence = gather_evidence(upkeep._session, *[app.settings.today()] * 2)
        [duty] = (each for each in evidence.report.duties if each.job == "pseudonymize_leads")
        return duty.totals["due"], duty.totals["done"], duty.days[0].state

    assert reported() == (0, 0, "not yet run")
    add_leads_due(app, 3, 3)
    backfill(app, 3, 3)
    keys = add_leads_due(app, 3, 3, 3, 3)
    backfill(app, 3, 3, limit=2)
    backfill(app, 9, 9)
    assert reported() == (6, 4, "ran, and left work")
    assert day(app, 3) in instance.get_materialized_partitions(SCRUBBED)
    assert check_state(instance, "is_finished") == "FAILED"
    assert app.check()["pseudonymize_leads_is_finished"].ids == keys[2:]
    add_leads_due(app, 1)
    backfill(app, 3, 3)
    assert reported() == (6, 6, "ran")
    assert check_state(instance, "is_finished") == "SUCCEEDED"


@pytest.mark.slow
def test_freshness_is_on_record_like_any_other_check(app):
    app.sql("INSERT INTO upkeep.job_successes VALUES ('pseudonymize_leads', %s, '')", ago(days=3))
    execute(app, "check_compliance")
    with app.open() as upkeep:
        last = {each.check.name: each.last for each in upkeep.health.checks()}
    assert last["pseudonymize_leads_is_fresh"].passed is False
    assert last["purge_import_jobs_is_fresh"] is None


@pytest.mark.slow
def test_the_run_and_the_partition_of_a_report_link_to_it(app, instance):
    add_user(app, "auditor", "viewer")
    with running_console(app) as console, Visitor(console) as visitor:
        api = console.removesuffix("/console")
        app.configure(console={"url": api})
        execution = execute(app, "report_compliance", partition_key=day(app, 2))
        link = result_of(execution).metadata["report"].url
        assert shown_by_day(instance, dg.AssetKey(["upkeep", "compliance_report"]), "report") == [
            link
        ]
        visitor.sign_in("auditor")
        written = app.settings.home / f"reports/compliance-{day(app, 2)}.html"
        assert visitor.get(link).content == written.read_bytes()
        assert link.removeprefix(api) in visitor.get("/reports").text
        assert visitor.get(f"/reports/written/{day(app, 3)}").status_code == 404
