"""A check, and what it found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from orchestration.audit.verification import Anchors
from orchestration.database import Database, Queries, Query, Transaction
from orchestration.settings import Settings

SQL = Queries(__file__)
MOST_IDS = 20


@dataclass(frozen=True)
class Finding:
    count: int
    ids: list[str]
    held: int = 0  # offending rows that a hold excuses
    error: str | None = None  # why the check could not look
    # Notes how far it has looked, when its result is put on record.
    remember: Callable[[Transaction], None] = field(default=lambda _: None, compare=False)

    @property
    def passed(self) -> bool:
        return not self.count and not self.error

    @classmethod
    def of(cls, ids: Sequence[str]) -> Self:
        return cls(len(ids), list(ids[:MOST_IDS]))


@dataclass(frozen=True)
class CheckContext:
    """What a check may look at."""

    tx: Transaction
    database: Database
    settings: Settings
    anchors: Anchors

    def find(self, offenders: Query, held: Sequence[str] = (), **parameters: object) -> Finding:
        """Count the rows of a query that selects an `id`."""
        query = SQL.summarize.format(offenders=offenders)
        periods = (
            vars(self.settings.checks) | vars(self.settings.retention) | vars(self.settings.privacy)
        )
        [found] = self.tx.tuples(query, held=list(held), most=MOST_IDS, **periods, **parameters)
        return Finding(*found)


@dataclass(frozen=True)
class Check:
    name: str
    asset: str
    severity: Literal["ERROR", "WARN"]
    description: str
    look: Callable[[CheckContext], Finding]
    job: str | None = None  # the duty that it watches, and is switched off with
    name_on_asset: str | None = None  # in Dagster, where the asset says whose check it is


def rows_of(offenders: Query) -> Callable[[CheckContext], Finding]:
    """A check that needs no more than one query."""
    return lambda context: context.find(offenders)
