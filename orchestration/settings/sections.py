"""The sections of `upkeep.toml` for the database, jobs, retention, checks and history."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from orchestration.settings.credentials import HttpUrl
from orchestration.settings.durations import Duration, Lifetime, Months, Period
from orchestration.settings.rule_options import RuleOptions
from orchestration.settings.values import Cron, Name, Section, Sql


def _like(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


AssetPath = Annotated[str, _like(r"[^/]+(/[^/]+)*", "write an asset's key like crm/leads")]
GroupName = Annotated[str, _like(r"[A-Za-z0-9_]+", "name a group with letters, digits and _")]
AssetOwner = Annotated[
    str, _like(r"team:\S+|[^@\s]+@[^@\s]+", "write a mail address, or team:NAME")
]


class DatabaseSettings(Section):
    role: Name | None = None
    settings: dict[str, str] = Field(default_factory=dict)
    statement_timeout: Period = timedelta(minutes=10)


class JobSettings(RuleOptions):
    enabled: bool = True
    schedule: Cron | None = None
    set: dict[Name, Sql] = Field(default_factory=dict)


class RetentionSettings(Section):
    warn_before: Period = timedelta(days=7)
    grace: Duration = timedelta()
    pseudonymize_after: Lifetime = timedelta(days=60)
    purge_after: Lifetime = timedelta(days=90)
    plain_hash: bool = False
    lost_keys: tuple[Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8}$")], ...] = ()
    batch_size: Annotated[int, Field(ge=1, le=50_000)] = 1000
    pace: Literal["gentle", "full"] = "gentle"
    concurrency: Annotated[int, Field(ge=1, le=8)] = 3
    first_day: date = date(2025, 1, 1)

    @model_validator(mode="before")
    @classmethod
    def _larger_batches_at_full_pace(cls, given: Any) -> Any:
        is_full = isinstance(given, dict) and given.get("pace") == "full"
        return {"batch_size": 5000, **given} if is_full else given


class CheckSettings(Section):
    nightly_slack: Period = timedelta(hours=26)
    dispatch_slack: Period = timedelta(hours=1)
    outbox_slack: Period = timedelta(hours=1)
    dead_letter_slack: Period = timedelta(hours=24)
    import_slack: Period = timedelta(days=7)


class HistorySettings(Section):
    working_data: Lifetime = timedelta(days=30)
    audit: Lifetime = Months.of(120)
    idle_runs: Lifetime = timedelta(days=14)
    delivery_runs: Lifetime = timedelta(days=30)
    runs: Lifetime = Months.of(120)

    @model_validator(mode="before")
    @classmethod
    def _stated_period_holds_for_all_runs(cls, given: Any) -> Any:
        has_runs = isinstance(given, dict) and "runs" in given
        return {"delivery_runs": given["runs"], **given} if has_runs else given


class AssetSettings(Section):
    key: AssetPath | None = None
    group: GroupName | None = None
    owners: tuple[AssetOwner, ...] = ()
    deps: tuple[AssetPath, ...] = ()
    defined_elsewhere: bool = False


class DagsterSettings(Section):
    url: HttpUrl = "http://127.0.0.1:3000"
    public_url: HttpUrl | None = None
    patience: Period = timedelta(minutes=2)
    live_in_branches: bool = False
    group: GroupName | None = None
    owners: tuple[AssetOwner, ...] = ()
    assets: dict[AssetPath, AssetSettings] = Field(default_factory=dict)
