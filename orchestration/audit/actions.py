"""Every action of the audit trail, by how the report counts it. `record` takes no other."""

from typing import Literal, get_args

# The rows that a duty has dealt with.
DoneByDuty = Literal[
    "warned", "expired", "pseudonymized", "archived", "purged", "scrubbed", "updated", "deleted",
    "delivered", "restarted", "message_sent",
]  # fmt: skip
TriedInVain = Literal["failed", "restart_failed", "message_logged"]
LeftUndone = Literal["held", "refused", "dead_lettered"]

# The rows that somebody has had changed, protected or handed over. The report lists each action.
Erased = Literal["erased", "erased_along"]
ByPeople = Erased | Literal[
    "erased_in_archive", "kept", "reference_cleared", "scrubbed_again", "handed_over", "withheld",
    "hold_placed", "hold_extended", "hold_moved", "hold_released",
    "manual_retry", "cancelled", "escalated", "retry_requested",
]  # fmt: skip

# The actions below name rows that count under another action, or that were not changed.
AboutAttempt = Literal["path_failed", "probe_failed", "repeated", "unusable", "late"]
OrderStatus = Literal[
    "order_processing", "order_failed", "order_retry_scheduled", "order_in_dlq", "order_completed",
    "order_cancelled",
]  # fmt: skip
AboutRows = AboutAttempt | OrderStatus | Literal[
    "locked", "refunded", "recovered", "message_dead", "erasure_waits", "erasure_refused",
    "personal_data_viewed", "launched",
]  # fmt: skip

# The actions below name no rows.
AboutRequest = Literal[
    "request_entered", "request_dated", "request_reidentified",
    "request_verified", "request_extended", "request_rejected",
    "request_withdrawn", "access_requested", "access_refused", "access_accepted",
    "erasure_proposed", "erasure_declined", "erasure_approved", "erasure_requested",
    "erasure_searched", "erasure_decided", "erasure_accepted", "erasure_reopened",
    "recipient_asked", "recipient_confirmed",
]  # fmt: skip
AboutAccount = Literal[
    "signed_in", "user_added", "user_disabled", "user_enabled", "roles_changed", "password_changed",
    "user_linked", "token_added", "token_revoked",
]  # fmt: skip
AboutUpkeep = Literal[
    "run", "run_failed", "checked", "audit_pruned", "loss_acknowledged", "obligations_applied",
    "restored", "archive_located", "archive_forgotten", "archive_renamed", "files_removed",
    "target_paused", "target_resumed", "target_probe_requested",
]  # fmt: skip

Action = (
    DoneByDuty
    | TriedInVain
    | LeftUndone
    | ByPeople
    | AboutRows
    | AboutRequest
    | AboutAccount
    | AboutUpkeep
)


def names_of(kind: object) -> list[Action]:
    parts = get_args(kind)
    return [name for part in parts for name in (names_of(part) if get_args(part) else [part])]
