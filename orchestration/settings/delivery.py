"""The sections of `upkeep.toml` for webhooks, orders and messages."""

import ssl
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    DirectoryPath,
    Field,
    FilePath,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from yarl import URL

from orchestration.settings.credentials import (
    HeaderName,
    Headers,
    Secret,
    SecretHttpUrl,
    SigningSecret,
    WebhookHeaders,
)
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


def _receiver(url: str) -> str:
    if receiver := receiver_of(url):
        return receiver
    raise ValueError('name each receiver like "https://hooks.example.com"')


def _tls(
    ca: Path | None, certificate: Path | None, key: Path | None, prefix: str = ""
) -> ssl.SSLContext:
    if key and not certificate:
        raise ValueError(f"{prefix}client_key needs {prefix}client_certificate")
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError:
        raise ValueError(f"{prefix}ca must be a readable PEM file of certificates") from None
    try:
        if certificate:
            # Without a password, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(certificate, key, password="")
    except OSError:
        raise ValueError(
            f"{prefix}client_certificate and {prefix}client_key must be readable PEM files "
            "that belong together, and the key may have no password"
        ) from None
    return context


class SignatureSettings(Section):
    """An HMAC in a form that the application's receivers already check."""

    header: HeaderName
    signs: Text = "{body}"
    digest: Literal["sha1", "sha256", "sha384", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: Annotated[str, Field(pattern=r"^[ -~]*$")] = ""
    timestamp_header: HeaderName | None = None
    secret: Secret | None = None

    @model_validator(mode="after")
    def _can_be_verified(self) -> Self:
        rest = f"{self.signs.replace('{body}', '', 1)} {self.prefix}".replace("{timestamp}", "")
        if "{body}" not in self.signs or "{" in rest or "}" in rest:
            raise ValueError(
                "`signs` needs {body} once. It and `prefix` may have {timestamp}, and no other {"
            )
        return self


class TargetSettings(Section):
    body: Body | None = None
    timeout: Period | None = None
    connect_timeout: Period | None = None
    url: SecretHttpUrl | None = None
    receivers: tuple[Annotated[Text, AfterValidator(_receiver)], ...] = ()
    headers: WebhookHeaders = Field(default_factory=dict)
    signing_secrets: tuple[SigningSecret, ...] = ()
    signature: SignatureSettings | None = None
    keep_answer: bool = False

    @field_validator("signing_secrets", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given

    @model_validator(mode="after")
    def _credentials_have_a_receiver(self) -> Self:
        secret = self.signature and self.signature.secret
        if not self.trusted_receivers and (self.headers or self.signing_secrets or secret):
            raise ValueError(
                "say who may get its headers and signatures: set `url`, "
                'or receivers = ["https://hooks.example.com"]'
            )
        return self

    @property
    def own_receiver(self) -> str | None:
        return _receiver(self.url.get_secret_value()) if self.url else None

    @property
    def trusted_receivers(self) -> frozenset[str]:
        """The receivers that get the target's own headers and signatures."""
        return frozenset(filter(None, [self.own_receiver, *self.receivers]))


class ReceiverSettings(Section):
    concurrency: Concurrency | None = None
    rate: Rate | None = None
    proxy: SecretHttpUrl | None = None
    ca: FilePath | None = None
    client_certificate: FilePath | None = None
    client_key: FilePath | None = None

    @model_validator(mode="after")
    def _certificates_load(self) -> Self:
        if self.ca or self.client_certificate or self.client_key:
            self.tls()
        return self

    def tls(self) -> ssl.SSLContext:
        return _tls(self.ca, self.client_certificate, self.client_key)


def _linger(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate("always" if str(given).strip().lower() == "always" else given)
    except ValidationError:
        raise ValueError('write a time such as "2m" or "0s", or "always"') from None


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
    linger: Annotated[Duration | Literal["always"], WrapValidator(_linger)] = timedelta(minutes=2)
    lease: Period = timedelta(seconds=60)
    max_receivers: Count = 200
    max_sweeps: Annotated[int, Field(ge=1, le=100)] = 1
    look_ahead: Duration = timedelta(seconds=15)
    rows_per_sweep: Count = 20_000
    burst_threshold: Count = 10
    backoff: BackoffSettings = BackoffSettings()
    pausing: PausingSettings = PausingSettings()
    signature: SignatureSettings | None = None
    targets: dict[str, TargetSettings] = Field(default_factory=dict)
    receivers: dict[str, ReceiverSettings] = Field(default_factory=dict)

    @field_validator("receivers", mode="before")
    @classmethod
    def _one_spelling(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {_receiver(url): limits for url, limits in given.items()}

    def signature_for(self, target: str) -> SignatureSettings | None:
        own = self.targets.get(target)
        return (own and own.signature) or self.signature

    @property
    def in_force(self) -> dict[str, object]:
        """What the audit trail keeps of these."""
        secrets: dict[str, Any] = {
            "targets": {"__all__": {"url", "headers", "signing_secrets", "signature"}},
            "signature": {"secret"},
            "receivers": {"__all__": {"proxy"}},
        }
        return self.model_dump(mode="json", exclude_none=True, exclude=secrets)


class OrderPausingSettings(PausingSettings):
    after_failures: Count = 5  # each may have waited for a timeout, one after another


class OrderSettings(Section):
    max_retries: Annotated[int, Field(ge=1, le=20)] = 5
    backoff_step: Duration = timedelta(minutes=5)
    failure_statuses: tuple[Text, ...] = ()
    finished_statuses: tuple[Text, ...] = ("completed", "shipped", "delivered", "cancelled")
    running_statuses: tuple[Text, ...] = (
        "processing",
        "received",
        "validated",
        "wave_assigned",
        "picking",
        "consolidated",
        "packed",
    )
    restartable_statuses: tuple[Text, ...] = ("failed", "pending_retry", "retry_scheduled")
    headers: Headers = Field(default_factory=dict)
    timeout: Period = timedelta(seconds=20)
    workflow_type: Text = "OrderFulfillmentWorkflow"
    task_queue: Text = "orchestrator-queue"
    namespace: Text = "default"
    temporal_tls: bool = False
    temporal_api_key: Secret | None = None
    temporal_ca: FilePath | None = None
    temporal_client_certificate: FilePath | None = None
    temporal_client_key: FilePath | None = None
    workflow_fields: dict[str, JsonValue] = Field(default_factory=dict)
    pausing: OrderPausingSettings = OrderPausingSettings()

    @model_validator(mode="after")
    def _certificates_load(self) -> Self:
        files = self.temporal_ca, self.temporal_client_certificate, self.temporal_client_key
        if any(files):
            _tls(*files, prefix="temporal_")
        return self

    @property
    def in_force(self) -> dict[str, object]:
        """What the audit trail keeps of these."""
        return self.model_dump(mode="json", include={"max_retries", "backoff_step"})


class OutboxSettings(Section):
    mail: Literal["smtp", "table", "log"] = "smtp"
    tickets: bool = True
    customer_calls: bool = True
    language: Literal["de", "en"] = "de"
    templates: DirectoryPath | None = None
    max_attempts: Count = 10
    backoff_step: Period = timedelta(minutes=1)
    backoff_cap: Period = timedelta(hours=6)
    digest_above: Count = 10
    timeout: Period = timedelta(seconds=20)
    telegram_topic_id: Annotated[int, Field(ge=1)] | None = None
    pausing: PausingSettings = PausingSettings()
