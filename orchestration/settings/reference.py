"""The reference tables: the names by which Upkeep's queries know an application's columns."""

from dataclasses import dataclass, field
from typing import Literal

ColumnKind = Literal["key", "text", "integer", "boolean", "timestamptz", "jsonb"]


@dataclass(frozen=True)
class Reference:
    required: dict[str, ColumnKind]
    optional: dict[str, ColumnKind]
    unused: tuple[str, ...] = ()  # known not to be personal; a table may have them or not
    on_request: dict[str, ColumnKind] = field(default_factory=dict)  # read only if mapped
    # Conditions that settings may restate: the column each rests on, and the test of it.
    meanings: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def columns(self) -> dict[str, ColumnKind]:
        return self.required | self.optional


def _all(kind: ColumnKind, names: str) -> dict[str, ColumnKind]:
    return dict.fromkeys(names.split(), kind)


REFERENCE = {
    "dispatch_errors": Reference(
        required=_all("key", "id")
        | _all("text", "event_type target_workflow webhook_url")
        | _all("integer", "attempt_count")
        | _all("timestamptz", "next_retry_at resolved_at"),
        optional=_all("key", "event_id")
        | _all("text", "error_message resolved_by")
        | _all("integer", "http_status max_attempts")
        | _all("timestamptz", "last_attempt_at created_at"),
        unused=("error_code",),
        on_request={"payload": "jsonb", "signing_secret": "text"},
    ),
    "events": Reference(
        required=_all("key", "id") | _all("jsonb", "payload"),
        optional=_all("key", "project_id"),
        unused=("event_type",),
    ),
    "leads": Reference(
        required=_all("key", "id") | _all("text", "company_name"),
        optional=_all("text", "city")
        | _all("key", "assigned_to")
        | _all("integer", "stage")
        | _all("text", "email phone contact_person notes")
        | _all("timestamptz", "registered_at last_activity_at progress_deadline")
        | _all("timestamptz", "progress_warning_sent_at protection_until")
        | _all("boolean", "protection_expired")
        | _all("timestamptz", "clock_stopped_at pseudonymized_at"),
        unused=("business_type", "source_campaign"),
        meanings={"converted": ("stage", "= 2"), "expired": ("protection_expired", "IS TRUE")},
    ),
    "users": Reference(
        required=_all("key", "id"), optional=_all("text", "email first_name last_name")
    ),
    "import_jobs": Reference(
        required=_all("key", "id") | _all("text", "status"),
        optional=_all("timestamptz", "created_at ttl_expires_at archived_at"),
        meanings={
            "running": ("status", "::text IN ('PENDING', 'PROCESSING')"),
            "completed": ("status", "::text = 'COMPLETED'"),
            "failed": ("status", "::text = 'FAILED'"),
            "archived": ("status", "::text = 'ARCHIVED'"),
        },
    ),
    "outbox_emails": Reference(
        required=_all("text", "recipient_email subject body"),
        optional=_all("text", "template_name created_by status") | _all("key", "correlation_id"),
    ),
}
