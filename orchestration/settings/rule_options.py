"""What any rule takes, whether built in (under `[jobs.NAME]`) or a user's own."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from orchestration.settings.credentials import Secret
from orchestration.settings.durations import Period
from orchestration.settings.values import Section, Sql


def _share(given: object) -> object:
    percent = re.fullmatch(r"([0-9.]+) *%", str(given).strip())
    share = float(percent[1]) / 100 if percent else given
    if isinstance(share, int | float) and 0 < share <= 1:
        return share
    raise ValueError('write a share of the table, such as 0.2 or "20%"')


class Archive(Section):
    # Secret, because a URL may hold a password.
    url: Secret
    format: Literal["parquet", "jsonl"] = "parquet"

    @model_validator(mode="before")
    @classmethod
    def _url_alone(cls, given: Any) -> Any:
        return {"url": given} if isinstance(given, str) else given


class RuleOptions(Section):
    filter: Sql = "true"
    placeholder_times: Literal["never", "due"] = "never"
    rate: Annotated[float, Field(ge=0.1, allow_inf_nan=False)] | None = None
    max_replica_lag: Period | None = None
    max_share: Annotated[float, BeforeValidator(_share)] | None = None
    archive: Archive | None = None
