"""The settings class: arguments, then the environment, then `.env`, then `upkeep.toml`."""

import hashlib
import json
import keyword
import os
import re
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from orchestration.common.errors import NotApplicableError, UsageError
from orchestration.settings import delivery, sections
from orchestration.settings.console import ConsoleSettings
from orchestration.settings.credentials import (
    DatabaseUrl,
    HttpUrl,
    LongSecret,
    Secret,
    SecretHttpUrl,
    SigningSecret,
    SmtpUrl,
)
from orchestration.settings.data_map import MapSection, with_table_names
from orchestration.settings.files import read_settings_file, settings_file_on_disk
from orchestration.settings.jobs import (
    ALWAYS_LIVE,
    DELETING,
    OP_NAMES,
    RESERVED_WORDS,
    SCHEDULES,
    WITH_ASSIGNMENTS,
)
from orchestration.settings.privacy import PrivacySettings, Recipient, RecipientName
from orchestration.settings.rule_options import RuleOptions
from orchestration.settings.sources import DEFAULT_HOME, sources_below_arguments
from orchestration.settings.tables import OwnRule, Tables
from orchestration.settings.values import (
    MailAddress,
    Text,
    TimeZone,
    require_known,
    split_commas,
)

_COMMAS = BeforeValidator(split_commas)
_OF_THE_MAP = {"map", "recipients", "rules", "tables"}


def _map_of(file: dict[str, Any]) -> dict[str, Any]:
    return {name: file.get(name) or {} for name in _OF_THE_MAP}


def _without_none(jobs: tuple[str, ...]) -> tuple[str, ...]:
    """An empty variable counts as unset, so the empty list needs a word."""
    return () if jobs == ("none",) else jobs


class Settings(BaseSettings):
    """All of Upkeep's settings. `docs/settings.md` explains each."""

    model_config = SettingsConfigDict(
        env_prefix="UPKEEP_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        populate_by_name=True,
        hide_input_in_errors=True,
        frozen=True,
    )

    database_url: DatabaseUrl | None = None
    dagster_postgres_url: DatabaseUrl | None = Field(None, validation_alias="DAGSTER_POSTGRES_URL")
    live: Annotated[tuple[str, ...], NoDecode, _COMMAS, AfterValidator(_without_none)] = ()
    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] = DEFAULT_HOME
    files_url: Secret | None = None
    timezone: TimeZone = "Europe/Berlin"

    api_token: LongSecret | None = None
    signing_secrets: Annotated[tuple[SigningSecret, ...], NoDecode, _COMMAS] = ()
    pseudonym_keys: Annotated[tuple[LongSecret, ...], NoDecode, _COMMAS] = ()

    smtp_url: SmtpUrl | None = None
    mail_from: MailAddress | None = None
    manager_email: MailAddress | None = None
    base_url: HttpUrl | None = None
    telegram_token: Secret | None = None
    telegram_chat_id: Annotated[Text, BeforeValidator(str)] | None = None
    telegram_api_url: HttpUrl = "https://api.telegram.org"
    slack_webhook_url: SecretHttpUrl | None = None
    heartbeat_url: SecretHttpUrl | None = None
    ticket_webhook_url: SecretHttpUrl | None = None
    customer_webhook_url: SecretHttpUrl | None = None
    order_service_url: SecretHttpUrl | None = None
    order_restart_url: SecretHttpUrl | None = None
    temporal_address: Text | None = None

    database: sections.DatabaseSettings = sections.DatabaseSettings()
    dagster: sections.DagsterSettings = sections.DagsterSettings()
    console: ConsoleSettings = ConsoleSettings()
    dispatch: delivery.DispatchSettings = delivery.DispatchSettings()
    orders: delivery.OrderSettings = delivery.OrderSettings()
    retention: sections.RetentionSettings = sections.RetentionSettings()
    privacy: PrivacySettings = PrivacySettings()
    recipients: dict[RecipientName, Recipient] = Field(default_factory=dict)
    outbox: delivery.OutboxSettings = delivery.OutboxSettings()
    checks: sections.CheckSettings = sections.CheckSettings()
    history: sections.HistorySettings = sections.HistorySettings()
    jobs: dict[str, sections.JobSettings] = Field(default_factory=dict)
    tables: Tables = Tables()
    rules: dict[str, OwnRule] = Field(default_factory=dict)
    map: Annotated[dict[str, MapSection], BeforeValidator(with_table_names)] = Field(
        default_factory=dict
    )

    _has_map_in_code: bool = False
    _map_in_file: dict[str, Any] | None = None

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        self._map_in_file = _map_of(read_settings_file())
        self._has_map_in_code = not _OF_THE_MAP.isdisjoint(given)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, *sources_below_arguments(settings_cls)

    @field_validator("rules")
    @classmethod
    def _usable_as_job_names(cls, rules: dict[str, OwnRule]) -> dict[str, OwnRule]:
        for name in rules:
            if name in (*SCHEDULES, *OP_NAMES, *RESERVED_WORDS) or keyword.iskeyword(name):
                raise ValueError(f"the name {name} is taken; choose another")
            if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
                raise ValueError(f"name {name!r} with lower-case letters, digits and single _")
        return rules

    @model_validator(mode="after")
    def _names_real_jobs(self) -> Self:
        require_known(self.live, ["all", *self.job_names], "job in live:")
        require_known(self.jobs, self.job_names, "job in [jobs]:")
        for name, job in self.jobs.items():
            if job.set and name not in WITH_ASSIGNMENTS:
                raise ValueError(f"jobs.{name}.set: only {', '.join(WITH_ASSIGNMENTS)} take it")
            options = sorted(job.model_fields_set & set(RuleOptions.model_fields))
            if options and name not in (*WITH_ASSIGNMENTS, *DELETING):
                raise ValueError(f"jobs.{name}.{options[0]}: only the built-in rules take it here")
            if job.archive and name not in DELETING:
                raise ValueError(f"jobs.{name}.archive: only a rule that deletes takes it")
            if job.schedule and name in SCHEDULES and not SCHEDULES[name]:
                raise ValueError(f"jobs.{name}.schedule: this job has no schedule; remove the key")
        return self

    @model_validator(mode="after")
    def _scrubbing_rules_have_columns(self) -> Self:
        mapped = {(each.schema_name, each.table) for each in self.map.values() if each.personal}
        for name, rule in self.rules.items():
            is_known = rule.personal or (rule.schema_name, rule.table) in mapped
            if rule.action == "scrub" and not is_known:
                raise ValueError(f'rules.{name}: action "scrub" needs columns, here or in [map]')
        return self

    @property
    def alert_secrets(self) -> dict[str, Secret | None]:
        """For each channel that takes alerts, the setting without which it is off."""
        return {"telegram": self.telegram_token, "slack": self.slack_webhook_url}

    @model_validator(mode="after")
    def _channels_are_complete(self) -> Self:
        if bool(self.telegram_token) != bool(self.telegram_chat_id):
            raise ValueError("set both UPKEEP_TELEGRAM_TOKEN and UPKEEP_TELEGRAM_CHAT_ID, or none")
        if self.smtp_url and not self.mail_from:
            raise ValueError("UPKEEP_SMTP_URL needs a sender; set UPKEEP_MAIL_FROM")
        if self.temporal_address and self.order_restart_url:
            raise ValueError("set UPKEEP_TEMPORAL_ADDRESS or UPKEEP_ORDER_RESTART_URL, not both")
        if self.database_url and self.database_url == self.dagster_postgres_url:
            raise ValueError("DAGSTER_POSTGRES_URL must not name the application's database")
        return self

    @model_validator(mode="after")
    def _recipients_can_be_told(self) -> Self:
        for name, recipient in self.recipients.items():
            if recipient.url and not (recipient.signing_secrets or self.signing_secrets):
                raise ValueError(
                    f"recipients.{name}: its webhook must be signed; give it signing_secrets, "
                    "or set UPKEEP_SIGNING_SECRETS"
                )
            if not all(place.partition(".")[2] for place in recipient.send):
                raise ValueError(f'recipients.{name}.send: write each like "customer.billing_id"')
            entries = (place.partition(".")[0] for place in recipient.send)
            require_known(entries, ["leads", *self.map], f"table in recipients.{name}.send:")
        return self

    @property
    def job_names(self) -> list[str]:
        return [*SCHEDULES, *self.rules]

    @property
    def has_map_in_code(self) -> bool:
        """Whether arguments shape the data map, which the command and the console cannot see."""
        return self._has_map_in_code

    def has_outdated_map(self) -> bool:
        """Whether the file's data map has been edited since these settings were read."""
        try:
            return self._map_in_file not in (None, _map_of(settings_file_on_disk()))
        except UsageError:  # a typo in the file stops nothing that is running
            return False

    @property
    def map_digest(self) -> str:
        parts = self.model_dump(mode="json", include=_OF_THE_MAP, exclude_defaults=True)
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

    def job(self, name: str) -> sections.JobSettings:
        return self.jobs.get(name, sections.JobSettings())

    def schedule(self, job: str) -> str | None:
        default = self.rules[job].schedule if job in self.rules else SCHEDULES[job]
        return self.job(job).schedule or default

    def require_enabled(self, job: str) -> None:
        if not self.job(job).enabled:
            raise NotApplicableError(f"{job} is switched off (jobs.{job}.enabled)")

    @property
    def is_dormant(self) -> bool:
        """A branch deployment of Dagster+ often has production's settings, and so its database."""
        is_branch = os.environ.get("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT") == "1"
        return is_branch and not self.dagster.live_in_branches

    def is_live(self, job: str) -> bool:
        if self.is_dormant:
            return False
        if self.database_url is None or job in ALWAYS_LIVE:
            return True
        if job == "deliver_outbox":
            # A live job whose alerts nobody delivers would fail in silence.
            return bool(self.live)
        return "all" in self.live or job in self.live

    def how_to_go_live(self, job: str) -> str:
        if self.is_dormant:
            return (
                f"{job} is not live in a branch deployment, unless dagster.live_in_branches is set"
            )
        jobs = [*self.live, job]
        return (
            f"{job} is not live. To make it so, put `live = {json.dumps(jobs)}` at the top of "
            f"upkeep.toml, or set UPKEEP_LIVE={','.join(jobs)}"
        )

    def with_statement_timeout(self, timeout: timedelta) -> Self:
        database = self.database.model_copy(update={"statement_timeout": timeout})
        return self.model_copy(update={"database": database})

    def run_url(self, run_id: str) -> str:
        return f"{self.dagster.public_url or self.dagster.url}/runs/{run_id}"

    def today(self) -> date:
        return self.day_of(datetime.now(UTC))

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(ZoneInfo(self.timezone)).date()

    def day_bounds(self, first: date, last: date) -> tuple[datetime, datetime]:
        """When the first day begins and the last one ends, in the configured time zone."""
        midnight = time(tzinfo=ZoneInfo(self.timezone))
        return datetime.combine(first, midnight), datetime.combine(last + timedelta(1), midnight)
