import subprocess
import sys
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from orchestration import Settings, UpkeepComponent, UsageError, build_definitions
from orchestration.settings.jobs import SENSORS

RULE = {"table": "sessions", "counts_from": "at", "period": "1d", "action": "delete"}
BERLIN = ZoneInfo("Europe/Berlin")


def repository(**settings):
    return build_definitions(Settings(**settings)).get_repository_def()


def tick(found, schedule, **options):
    resources = found.get_top_level_resources()
    with dg.build_schedule_context(repository_def=found, resources=resources, **options) as context:
        return found.get_schedule_def(schedule).evaluate_tick(context)


def test_the_public_jobs_and_their_schedules():
    found = repository(
        rules={"delete_sessions": RULE}, jobs={"prune_history": {"schedule": "0 6 * * 0"}}
    )
    schedules = {each.job_name: each.cron_schedule for each in found.schedule_defs}
    assert {name: schedules.get(name) for name in found.job_names if name != "__ASSET_JOB"} == {
        "retry_dispatches": "*/15 * * * *",
        "reprocess_orders": "*/5 * * * *",
        "resolve_dead_letters": None,
        "warn_lead_progress": "0 1 * * *",
        "expire_lead_protection": "0 2 * * *",
        "pseudonymize_leads": "0 3 * * *",
        "archive_import_jobs": "0 4 * * *",
        "purge_import_jobs": "30 4 * * *",
        "deliver_outbox": None,
        "follow_up_requests": "45 3 * * *",
        "check_compliance": "0 * * * *",
        "report_compliance": "0 5 * * *",
        "prune_history": "0 6 * * 0",
        "delete_sessions": "30 3 * * *",
        "preview_rule": None,
        "send_alert": None,
    }
    assert {each.execution_timezone for each in found.schedule_defs} == {"Europe/Berlin"}


def test_no_rule_can_take_the_name_of_a_job_or_an_op():
    jobs = repository().get_all_jobs()
    for name in {each.name for job in jobs for each in (job, *job.graph.iterate_op_defs())}:
        with pytest.raises(ValueError, match=r"is taken|lower-case letters"):
            Settings(rules={name: RULE})


def test_everything_that_a_user_sees_has_a_description():
    found = repository(rules={"delete_sessions": RULE})
    jobs = [job for job in found.get_all_jobs() if job.name != "__ASSET_JOB"]
    ops = [op for job in jobs for op in job.graph.iterate_op_defs()]
    fields = [f for op in ops for f in getattr(op.config_schema.config_type, "fields", {}).values()]
    assets = list(found.asset_graph.asset_nodes)
    checks = [found.asset_graph.get_check_spec(key) for key in found.asset_graph.asset_check_keys]
    everything = [*jobs, *ops, *fields, *assets, *checks, *found.schedule_defs, *found.sensor_defs]
    assert [each for each in everything if not each.description] == []


def test_on_a_named_database_only_live_jobs_start_by_themselves():
    found = repository(database_url="postgres://db.example.com/crm", live="warn_lead_progress")
    running = {
        each.name
        for each in [*found.schedule_defs, *found.sensor_defs]
        if each.default_status.value == "RUNNING"
    }
    assert running == {
        *("warn_lead_progress_schedule", "check_compliance_schedule", "report_compliance_schedule"),
        *(
            "prune_history_schedule",
            "messages_waiting",
            "follow_up_requests_schedule",
            "requests_answered",
            "dead_letters_changed",
            "upkeep_run_failures",
            "database_outages",
        ),
    }
    assert "is not live" in tick(found, "purge_import_jobs_schedule").skip_message


@pytest.mark.parametrize("month_and_day", [(3, 28), (10, 24)])
def test_around_a_dst_night_each_day_has_one_run_for_its_own_partition(month_and_day):
    from dagster._utils.schedules import schedule_execution_time_iterator

    found, start = repository(), datetime(2026, *month_and_day, tzinfo=BERLIN)
    for name, days_back in {
        "expire_lead_protection_schedule": 0,
        "report_compliance_schedule": 1,
    }.items():
        schedule = found.get_schedule_def(name)
        times = schedule_execution_time_iterator(
            start.timestamp(), schedule.cron_schedule, "Europe/Berlin"
        )
        ticks = [tick(found, name, scheduled_execution_time=time) for time in islice(times, 3)]
        keys = [each.run_requests[0].partition_key for each in ticks]
        assert [int(key[-2:]) for key in keys] == [start.day + n - days_back for n in range(3)]


def test_a_team_can_merge_it_into_its_own_definitions():
    @dg.asset
    def leads():
        return 1

    merged = dg.Definitions.merge(dg.Definitions(assets=[leads]), build_definitions(Settings()))
    dg.Definitions.validate_loadable(merged)
    assert {
        dg.AssetKey("leads"),
        dg.AssetKey(["upkeep", "leads"]),
    } <= merged.resolve_asset_graph().get_all_asset_keys()


def tables_of(**tables):
    """The key of the table below each of these rules."""
    rules = {name: RULE | table for name, table in tables.items()}
    found = repository(rules=rules)
    found.load_all_definitions()
    nodes = {name: found.asset_graph.get(dg.AssetKey(["upkeep", f"{name}_rows"])) for name in rules}
    return {name: next(iter(node.parent_keys)).to_user_string() for name, node in nodes.items()}


def test_a_table_named_like_one_of_upkeeps_assets_gets_a_key_of_its_own():
    tables = {"leads", "import_jobs", "dispatch_errors"}
    names = {key.path[-1] for key in repository().asset_graph.get_all_asset_keys()}
    names |= {"outbox_tidy_rows"}
    found = tables_of(**{f"{name}_tidy": {"table": name} for name in names})
    assert found == {
        f"{name}_tidy": f"upkeep/{name}" if name in tables else f"upkeep/tables/public/{name}"
        for name in names
    }


def test_tables_that_differ_by_schema_or_by_odd_characters_do_not_share_a_key():
    found = tables_of(
        other_schema={"table": "a_b", "schema": "old"},
        dash={"table": "a-b"},
        space={"table": "a b"},
        plain={"table": "a_b"},
        same={"table": "a_b"},
        alone={"table": "grüße", "schema": "old"},
        orders={"table": "orders"},
        other_leads={"table": "leads", "schema": "old"},
    )
    assert found["plain"] == found["same"] == "upkeep/a_b"
    assert found["other_schema"] == "upkeep/tables/old/a_b"
    assert found["other_leads"] == "upkeep/tables/old/leads"
    assert found["alone"] == "upkeep/gr__e"
    assert found["orders"] == "upkeep/orders"
    assert len(set(found.values())) == len(found) - 1


def test_a_rule_may_be_named_like_a_sensor_a_schedule_an_asset_or_a_check():
    names = ["dispatches_due", "prune_history_schedule", "outbox", "outbox_is_moving", "upkeep"]
    assert set(tables_of(**{name: {} for name in names}).values()) == {"upkeep/sessions"}


def test_no_asset_waits_for_one_that_dagster_could_miss():
    graph = repository(rules={"delete_sessions": RULE}).asset_graph
    runnable = graph.materializable_asset_keys
    assert len(runnable) == 7
    assert [key for key in runnable if graph.get(key).parent_keys & runnable] == []


@pytest.mark.slow
def test_the_component_takes_settings_and_is_imported_only_when_used():
    script = """
import sys, orchestration
assert "dagster" not in sys.modules
component = orchestration.UpkeepComponent.resolve_from_yaml("settings: {timezone: Asia/Tokyo}")
print(component.build_defs(None).get_schedule_def("prune_history_schedule").execution_timezone)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "Asia/Tokyo\n"


@pytest.mark.slow
def test_the_component_puts_its_assets_into_an_existing_lineage(app):
    @dg.asset(key=["crm", "leads"])
    def own_leads():
        return 1

    component = UpkeepComponent.resolve_from_yaml("""
        owners: ["team:platform"]
        assets:
          upkeep/leads: {key: crm/leads, defined_elsewhere: true}
          upkeep/import_jobs: {key: crm/imports, group: crm, deps: [files/uploads]}
          upkeep/pseudonymized_leads: {key: privacy/leads, owners: [privacy@example.com]}
    """)
    merged = dg.Definitions.merge(dg.Definitions(assets=[own_leads]), component.build_defs(None))
    graph = merged.resolve_asset_graph()
    imports, scrubbed = (
        graph.get(dg.AssetKey(k)) for k in (["crm", "imports"], ["privacy", "leads"])
    )
    assert (scrubbed.parent_keys, scrubbed.owners) == ({own_leads.key}, ["privacy@example.com"])
    assert (imports.group_name, imports.owners) == ("crm", ["team:platform"])
    assert imports.parent_keys == {dg.AssetKey(["files", "uploads"])}
    columns = imports.metadata["dagster/column_schema"].columns
    assert ("archived_at", "timestamp with time zone") in [(c.name, c.type) for c in columns]
    ran = merged.resolve_job_def("pseudonymize_leads").execute_in_process(instance=app.dagster)
    assert {each.asset_key for each in ran.get_asset_check_evaluations()} == {scrubbed.key}


@pytest.mark.parametrize(
    ("assets", "cause"),
    [
        ({"upkeep/lead": {}}, "did you mean upkeep/leads"),
        ({"upkeep/leads": {"key": "upkeep/outbox"}}, "2 assets have the key"),
        ({"upkeep/outbox": {"defined_elsewhere": True}}, "is no table"),
    ],
)
def test_a_mistake_in_the_assets_settings_is_named(assets, cause):
    with pytest.raises(UsageError, match=cause):
        repository(dagster={"assets": assets})


def test_nothing_is_live_by_itself_in_a_branch_deployment(monkeypatch):
    def running(found):
        everything = [*found.schedule_defs, *found.sensor_defs]
        return {each.name for each in everything if each.default_status.value == "RUNNING"}

    usual = running(repository(live="all"))
    assert {name for name in usual if not name.endswith("_schedule")} == set(SENSORS)
    monkeypatch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
    assert running(found := repository(live="all")) == set()
    assert "branch deployment" in tick(found, "follow_up_requests_schedule").skip_message
    assert running(repository(live="all", dagster={"live_in_branches": True})) == usual
