"""A check, and what it found.

A check restates its duty's condition in SQL of its own, so that it cannot share the duty's mistake.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from orchestration.audit.verification import Anchors
from orchestration.database import Database, Queries, Query, Transaction
from orchestration.database.queries import compose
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

    def find(
        self, offenders: Query | str, held: Sequence[str] = (), **parameters: object
    ) -> Finding:
        """Count the rows of a query that selects an `id`."""
        offenders = compose(offenders) if isinstance(offenders, str) else offenders
        query = SQL.summarize.format(offenders=offenders)
        periods = (
            vars(self.settings.checks) | vars(self.settings.retention) | vars(self.settings.privacy)
        )
        [found] = self.tx.tuples(query, held=list(held), most=MOST_IDS, **periods, **parameters)
        return Finding(*found)


Look = Callable[[CheckContext], Finding]
Severity = Literal["ERROR", "WARN"]


@dataclass(frozen=True)
class Check:
    name: str
    asset: str
    severity: Severity
    description: str
    look: Look
    job: str | None = None  # the duty that it watches, and is switched off with
    name_on_asset: str | None = None  # in Dagster, where the asset says whose check it is


class Checks(list[Check]):
    """The checks of one asset. Each is a function, whose docstring says what should hold."""

    def __init__(self, asset: str, job: str | None = None, *, prefix: str = "") -> None:
        """The `prefix` tells apart the checks that several rules have."""
        super().__init__()
        self._asset, self._job, self._prefix = asset, job, prefix

    def error(self, look: Look) -> Look:
        """When it fails, it is red and raises an alert."""
        return self._add(look, "ERROR")

    def warning(self, look: Look) -> Look:
        return self._add(look, "WARN")

    def _add(self, look: Look, severity: Severity) -> Look:
        name, description = self._prefix + look.__name__, " ".join(str(look.__doc__).split())
        self.append(Check(name, self._asset, severity, description, look, self._job))
        return look
