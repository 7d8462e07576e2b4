"""The sections of `upkeep.toml` for webhooks, orders and messages."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import DirectoryPath, Field, JsonValue, field_validator
from yarl import URL

from orchestration.settings.credentials import Secret
from orchestration.settings.durations import Duration, Period
from orchestration.settings.values import Section, Text

Body = Literal["payload", "envelope"]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Concurrency = Annotated[int, Field(ge=1, le=500)]
Rate = Annotated[float, Field(ge=0.01, allow_inf_nan=False)]


def receiver_of(url: str) -> str | None:
    """A URL's scheme, host and port, in one spelling; None if nothing can be sent to it."""
    try:
        parsed = URL(url.strip())
        host = parsed.host_subcomponent
        if parsed.scheme in ("http", "https") and host and parsed.port and len(host) <= 253:
            host.encode("idna")
            return None if " " in host else f"{parsed.scheme}://{host}:{parsed.port}"
    except ValueError:
        pass
    return None


class TargetSettings(Section):
    body: Body | None = None
    timeout: Period | None = None
    connect_timeout: Period | None = None


class ReceiverSettings(Section):
    concurrency: Concurrency | None = None
    rate: Rate | None = None


class BackoffSettings(Section):
    kind: Literal["linear", "exponential"] = "linear"
    step: Period = timedelta(minutes=5)
    cap: Period = timedelta(hours=24)


class PausingSettings(Section):
    enabled: bool = True
    after_failures: Count = 20
    first_probe: Period = timedelta(minutes=1)
    slowest_probe: Period = timedelta(minutes=15)
    give_up_after: Period = timedelta(hours=24)


class DispatchSettings(Section):
    body: Body = "payload"
    resolved_by: Text = "MX_04_Dispatch_Doctor"
    max_age: Period | None = None
    max_body_bytes: Annotated[int, Field(ge=1)] = 10_000_000
    allowed_hosts: tuple[Text, ...] | None = None
    timeout: Period = timedelta(seconds=120)
    connect_timeout: Period = timedelta(seconds=10)
    concurrency: Concurrency = 10
    rate: Rate | None = None
    time_budget: Period = timedelta(minutes=10)
    lease: Period = timedelta(seconds=60)
    max_receivers: Count = 200
    max_sweeps: Annotated[int, Field(ge=1, le=100)] = 1
    rows_per_sweep: Count = 20_000
    burst_threshold: Count = 10
    backoff: BackoffSettings = BackoffSettings()
    pausing: PausingSettings = PausingSettings()
    targets: dict[str, TargetSettings] = Field(default_factory=dict)
    receivers: dict[str, ReceiverSettings] = Field(default_factory=dict)

    @field_validator("receivers", mode="before")
    @classmethod
    def _one_spelling(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if not all(map(receiver_of, given)):
            raise ValueError('name each receiver like "https://hooks.example.com"')
        return {receiver_of(url): limits for url, limits in given.items()}

    @property
    def in_force(self) -> dict[str, object]:
        """What the audit trail keeps of these."""
        return self.model_dump(mode="json", exclude_none=True)


class OrderSettings(Section):
    max_retries: Annotated[int, Field(ge=1, le=20)] = 5
    backoff_step: Duration = timedelta(minutes=5)
    failure_statuses: tuple[Text, ...] = ()
    finished_statuses: tuple[Text, ...] = ("completed", "shipped", "delivered", "cancelled")
    running_statuses: tuple[Text, ...] = ("processing",)
    headers: dict[str, Secret] = Field(default_factory=dict)
    timeout: Period = timedelta(seconds=20)
    workflow_type: Text = "OrderFulfillmentWorkflow"
    task_queue: Text = "orchestrator-queue"
    namespace: Text = "default"
    temporal_tls: bool = False
    workflow_fields: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def in_force(self) -> dict[str, object]:
        """What the audit trail keeps of these."""
        return self.model_dump(mode="json", include={"max_retries", "backoff_step"})


class OutboxSettings(Section):
    mail: Literal["smtp", "table"] = "smtp"
    language: Literal["de", "en"] = "de"
    templates: DirectoryPath | None = None
    max_attempts: Count = 10
    backoff_step: Period = timedelta(minutes=1)
    backoff_cap: Period = timedelta(hours=6)
    digest_above: Count = 10
    timeout: Period = timedelta(seconds=20)
