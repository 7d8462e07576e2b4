from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from orchestration import Settings, build_definitions

RULE = {"table": "sessions", "counts_from": "at", "period": "1d", "action": "delete"}
BERLIN = ZoneInfo("Europe/Berlin")


def repository(**settings):
    return build_definitions(Settings(**settings)).get_repository_def()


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
        "check_compliance": "0 * * * *",
        "report_compliance": "0 5 * * *",
        "prune_history": "0 6 * * 0",
        "delete_sessions": "30 3 * * *",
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
            "dead_letters_changed",
            "upkeep_run_failures",
        ),
    }
    context = dg.build_schedule_context(repository_def=found)
    tick = found.get_schedule_def("purge_import_jobs_schedule").evaluate_tick(context)
    assert "is not live" in tick.skip_message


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
        contexts = [
            dg.build_schedule_context(scheduled_execution_time=time, repository_def=found)
            for time in islice(times, 3)
        ]
        keys = [
            schedule.evaluate_tick(context).run_requests[0].partition_key for context in contexts
        ]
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
