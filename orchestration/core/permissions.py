"""Which roles each operation needs. It binds whoever has signed in or uses a named token.

An operation that is not listed is refused to them all.
"""

from orchestration.common.roles import Login, Role

_OPERATIONS: dict[tuple[Role, ...] | None, dict[str, str]] = {
    ("viewer",): {
        "audit": "find verify report",
        "dead_letters": "find get attempts statistics open_by_cause select",
        "deliveries": "dead dead_entries failing failing_item fates restarts",
        "dispatches": "find get attempts",
        "events": "newest_number",
        "health": "stalls metrics ping",
        "idempotency": "answer_once",
        "overview": "duties checks pauses failing_targets unsent_alerts activity",
        "privacy": "data_map",
        "reports": "written read_written",
        "requests": "find get",
        "rules": "all",
        "targets": "all get",
        "trail": "search get choices",
        "users": "change_own_password",
    },
    ("operator",): {
        "dead_letters": "resolve",
        "dispatches": "retry",
        "runs": "launch_sweep graphql_url record_launch",
        "targets": "pause resume probe",
    },
    ("privacy_officer",): {
        "deliveries": "payload",
        "events": "after",
        "holds": "find lost place place_on_person move release preview_release",
        "privacy": "look_up candidates review access write_access erase discover",
        "proposals": "add preview approve decline",
        "requests": "add verify extend refuse withdraw accept confirm letter retry erase_undecided",
        "rules": "preview",
        "trail": "of_person",
    },
    # The ledger both changes orders and shows what is in them.
    ("operator", "privacy_officer"): {"orders": "ledger"},
    ("admin",): {
        "tokens": "add all revoke",
        "users": "add all get set_roles set_password disable enable",
    },
    # These are for jobs, the command and the server itself.
    None: {
        "alerts": "report_failed_run report_outage",
        "archives": "files restore locate forget rename",
        "audit": "export",
        "dispatches": "sweep preview_sweep sweeps_wanted is_sweeping unreported_burst"
        " alert_on_burst",
        "health": "doctor check require_tables call_heartbeat",
        "orders": "reprocess has_work",
        "outbox": "deliver has_work",
        "privacy": "export_obligations store_obligations apply_obligations",
        "reports": "folder write_daily",
        "requests": "confirm_with_token has_work follow_up without_run note_run",
        "rules": "run scrub_again",
        "runs": "record launcher_of last_successes audit_head prune",
        "setup": "migrate migrate_or_ask_for_schema has_history create_app_tables"
        " require_migrated draft_settings",
        "sign_in": "with_password with_provider with_link login_of_session login_of_token"
        " end_session",
        "targets": "rows_held_back",
        "users": "link move_issuer",
    },
}

ROLES_NEEDED = {
    f"{group}.{name}": roles
    for roles, groups in _OPERATIONS.items()
    for group, names in groups.items()
    for name in names.split()
}

# Each use of these goes on record. A hold's key and reason may name a person.
SHOW_PERSONAL_DATA = (
    "events.after",
    "holds.find",
    "holds.preview_release",
    "orders.ledger",
    "privacy.candidates",
    "privacy.erase",
    "privacy.look_up",
    "privacy.review",
    "proposals.preview",
)


def refusal(login: Login, operation: str) -> str | None:
    """Why this login may not use the operation."""
    needed = ROLES_NEEDED.get(operation)
    if needed is None:
        return f"no role may use {operation}; it is for Upkeep's jobs and its command"
    if missing := [role.replace("_", " ") for role in needed if not login.has(role)]:
        return f"this needs the role {' and the role '.join(missing)}; ask an admin for it"
    return None
