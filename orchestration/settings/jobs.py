"""The built-in jobs and when they run."""

SCHEDULES: dict[str, str | None] = {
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
    "prune_history": "30 5 * * *",
}

# Nobody has to declare these live. The first finishes erasures that a person has confirmed, and
# the others neither send nor change application data.
ALWAYS_LIVE = ("follow_up_requests", "check_compliance", "report_compliance", "prune_history")

# The built-in rules: those that delete, and those that update and so take `set`.
DELETING = ("purge_import_jobs",)
WITH_ASSIGNMENTS = (
    "warn_lead_progress",
    "expire_lead_protection",
    "pseudonymize_leads",
    "archive_import_jobs",
)

# A run gets this long to take its lease. After that its status alone holds nothing back,
# since a run that crashed stays STARTED.
SECONDS_TO_START = 60

# These serve the other jobs, and have no settings of their own.
HELPER_JOBS = ("preview_rule", "send_alert")

# In Dagster a job cannot share its name with another job or an op, so no rule may be called so.
OP_NAMES = (
    *HELPER_JOBS,
    "alert_if_still_so",
    "carry_out_resolution",
    "compliance_checks",
    "count_due_rows",
    "delete_old_history",
    "restart_failed_orders",
    "send_waiting_messages",
    "sweep_dispatches",
    "take_up_requests",
)

# `live = "all"` has a meaning of its own, and Dagster refuses the others as names.
RESERVED_WORDS = (
    *("all", "bool", "conf", "config", "context", "dict", "float", "input", "int", "meta"),
    *("output", "str", "type"),
)

# The prefix keeps this tag out of the UI's list of runs.
JOB_TAG = ".dagster/upkeep_job"
OPERATOR_TAG = "operator"

QUEUE_SENSORS = {"retry_dispatches": "dispatches_due", "deliver_outbox": "messages_waiting"}
SENSORS = (
    *QUEUE_SENSORS.values(),
    "database_outages",
    "dead_letters_changed",
    "dispatch_failure_bursts",
    "requests_answered",
    "upkeep_run_failures",
)
