"""How each target is doing, and what a person can do about it."""

from datetime import datetime, timedelta
from typing import Literal

from orchestration.audit import Actor
from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import ConflictError, NotFoundError, UsageError
from orchestration.common.redaction import clean, one_line
from orchestration.database import Queries, Transaction
from orchestration.delivery.pauses import Path
from orchestration.delivery.pauses.announcements import put_on_record
from orchestration.delivery.pauses.paths import ALL_PAUSES, probe_now
from orchestration.delivery.pauses.pauses import forget
from orchestration.delivery.webhooks.pausing import path_of
from orchestration.delivery.webhooks.source import Source
from orchestration.settings.values import suggestion

SQL = Queries(__file__, "targets.sql")
RECENT = timedelta(hours=24)
_MOST_SUGGESTED = 20


class TargetPause(CamelModel):
    receiver: str | None  # None: by hand, and so on every receiver
    cause: str
    paused_at: datetime
    paused_by: str | None
    next_probe_at: datetime | None


class TargetLoad(CamelModel):
    name: str
    state: Literal["sending", "paused", "paused_by_hand"]
    backlog: int  # rows that are due
    scheduled: int  # rows that wait for their next attempt
    oldest_due_seconds: float
    open_dead_letters: int


class Target(TargetLoad):
    pauses: list[TargetPause]
    # These four cover the last 24 hours.
    requests: int
    success_rate: float | None
    median_ms: int | None
    p95_ms: int | None
    last_cause: str | None
    last_failure_at: datetime | None


def loads(tx: Transaction, source: Source) -> list[TargetLoad]:
    """Cheap enough for every scrape: it reads no attempts."""
    query = source.query(SQL.loads)
    return tx.fetch(TargetLoad, query, name=None, declared=[*source.settings.dispatch.targets])


def all_targets(tx: Transaction, source: Source, name: str | None = None) -> list[Target]:
    """Paused targets come first, and then those with the longest backlog."""
    declared = [name] if name is not None else [*source.settings.dispatch.targets]
    query = SQL.targets.format(loads=source.query(SQL.loads), pauses=ALL_PAUSES)
    return tx.fetch(Target, query, name=name, declared=declared, recent=RECENT)


def find_target(tx: Transaction, source: Source, name: str) -> Target:
    require_known(tx, source, name)
    return all_targets(tx, source, name)[0]


def require_known(tx: Transaction, source: Source, name: str) -> None:
    """A misspelt name must not pass for a pause that took effect."""
    known = [each.name for each in loads(tx, source)]
    if name not in known and not tx.value(source.query(SQL.has_any_row), name=name):
        hint = f"; {one_line(suggestion(name, known))}" if 0 < len(known) <= _MOST_SUGGESTED else ""
        raise NotFoundError(f"no dispatch has the target {one_line(name)}{hint}")


def pause(tx: Transaction, actor: Actor, name: str, reason: str) -> None:
    if not (reason := one_line(reason).strip()):
        raise UsageError("give a reason for the pause")
    if not tx.run(SQL.pause, name=name, reason=reason, by=actor.operator or actor.job):
        raise ConflictError(f"{one_line(name)} is already paused by hand")
    put_on_record(tx, actor, Path("dispatch", name), "paused", clean(reason), by_hand=True)


def resume(tx: Transaction, actor: Actor, name: str) -> None:
    """End every pause of the target, so that the time until giving up starts anew."""
    was_by_hand, receivers = tx.run(SQL.resume, name=name), _paused_receivers(tx, name)
    if not (was_by_hand or receivers):
        raise ConflictError(f"{one_line(name)} is not paused")
    for receiver in receivers:
        forget(tx, path_of((receiver, name)))
    tx.run(SQL.unthrottle, name=name)
    put_on_record(tx, actor, Path("dispatch", name), "resumed", "by hand", by_hand=True)


def request_probe(tx: Transaction, actor: Actor, name: str) -> None:
    if tx.value(SQL.is_paused_by_hand, name=name):
        raise ConflictError(f"{one_line(name)} is paused by hand, so nothing is sent; resume it")
    if not (receivers := _paused_receivers(tx, name)):
        raise ConflictError(f"{one_line(name)} is not paused, so there is nothing to probe")
    for receiver in receivers:
        probe_now(tx, path_of((receiver, name)))
    tx.run(SQL.unthrottle, name=name)
    put_on_record(tx, actor, Path("dispatch", name), "probe_requested", "by hand", by_hand=True)


def _paused_receivers(tx: Transaction, name: str) -> list[str]:
    return tx.column(SQL.paused_receivers, name=name)
