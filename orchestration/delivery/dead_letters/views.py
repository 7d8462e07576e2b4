"""Entries and statistics as the API and `--json` present them."""

from datetime import datetime
from typing import Self, get_args

from orchestration.common.camel_case import CamelModel
from orchestration.database import Queries, Transaction
from orchestration.delivery.dead_letters.entries import DeadLetter, Kind
from orchestration.delivery.dead_letters.resolution import Resolution

SQL = Queries(__file__)


class EntryView(CamelModel):
    id: str
    kind: Kind
    item_id: str
    order_id: str | None
    target: str
    failure_status: str
    failure_reason: str
    last_status: int | None
    retry_count: int
    occurred_at: datetime | None
    created_at: datetime
    resolved: bool
    resolution: str | None
    resolved_at: datetime | None
    resolved_by: str | None

    @classmethod
    def of(cls, entry: DeadLetter, **more: object) -> Self:
        return cls(
            id=entry.reference,
            kind=entry.kind,
            item_id=entry.item_id,
            order_id=entry.item_id if entry.kind == "order" else None,
            target=entry.target,
            failure_status=entry.cause,
            failure_reason=entry.error,
            last_status=entry.last_status,
            retry_count=entry.attempts,
            occurred_at=entry.occurred_at,
            created_at=entry.created_at,
            resolved=not entry.is_open,
            resolution=entry.resolution,
            resolved_at=entry.resolved_at,
            resolved_by=entry.resolved_by,
            **more,
        )


class HistoryStep(CamelModel):
    entry: str
    at: datetime
    action: str
    by: str | None
    notes: str
    not_told: list[str]

    @property
    def has_free_text(self) -> bool:
        """Upkeep words the notes of all steps but a person's decision."""
        return bool(self.notes) and self.action in get_args(Resolution)


class EntryWithHistory(EntryView):
    history: list[HistoryStep]


class Statistics(CamelModel):
    total_entries: int
    unresolved_count: int
    resolved_count: int
    by_failure_status: dict[str, int]
    by_resolution: dict[str, int]
    average_retries: float
    oldest_unresolved: datetime | None


def with_history(tx: Transaction, entry: DeadLetter) -> EntryWithHistory:
    """With what happened to the entry's item, through all its entries."""
    steps = tx.fetch(HistoryStep, SQL.history, kind=entry.kind, item_id=entry.item_id)
    return EntryWithHistory.of(entry, history=steps)


def statistics(tx: Transaction) -> Statistics:
    return tx.fetch_one(Statistics, SQL.statistics)
