"""The ledger's orders that have failed and are still being tried, and each order's restarts."""

from dataclasses import dataclass
from datetime import datetime

from orchestration.common.redaction import PLAIN_CODE
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import literal
from orchestration.settings import Settings

SQL = Queries(__file__, "failing.sql")


@dataclass(frozen=True)
class PastRestart:
    number: int
    step: str
    cause: str | None
    at: datetime


def failing_orders(settings: Settings) -> Query:
    target = literal(settings.orders.workflow_type)
    return SQL.items.format(target=target, plain_code=literal(PLAIN_CODE))


def restarts(tx: Transaction, order_id: str) -> list[PastRestart]:
    return tx.fetch(PastRestart, SQL.restarts, order_id=order_id, plain_code=PLAIN_CODE)
