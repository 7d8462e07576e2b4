"""Holds the receivers' own ledgers against the tables."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orchestration.audit.chain import ChainLink
from orchestration.audit.verification import verify
from orchestration.database import Database
from tests.support.helpers import sql

# From sending something to having stored that it was sent, on a busy machine.
_SLACK_SECONDS = 2


@dataclass(frozen=True)
class Fault:
    kind: str
    began: float
    ended: float
    pid: int | None = None  # of the one worker that it hit

    def cut_off(self, pid: int, at: float, slack: float) -> bool:
        """Whether it can have cut off what that worker was doing at that time."""
        reached = self.pid == pid or self.kind == "restart"
        return reached and self.began - slack <= at <= self.ended + slack


@dataclass(frozen=True)
class Arrival:
    key: str
    pid: int
    at: float


@dataclass(frozen=True)
class Evidence:
    url: str
    requests: Counter[str]
    accepted: Counter[str]
    mails: dict[Arrival, str]
    workflow_starts: list[Arrival]
    faults: list[Fault]
    heads: list[ChainLink]
    shares: dict[str, int]
    dead_receiver: str
    lease_seconds: float

    def counted(self, query: str) -> Counter[str]:
        return Counter(row[0] for row in sql(self.url, query))

    def audited(self, action: str) -> Counter[str]:
        return self.counted(
            f"SELECT unnest(keys) FROM upkeep.audit_records WHERE action = '{action}'"
        )

    def was_cut_off(self, pid: int, at: float, slack: float) -> bool:
        return any(fault.cut_off(pid, at, slack) for fault in self.faults)

    def unexplained(self, arrivals: Iterable[Arrival]) -> Counter[str]:
        """By id, the repeats beyond those of copies whose sender a fault hit at that moment."""
        copies = Counter(
            each.key for each in arrivals if not self.was_cut_off(each.pid, each.at, _SLACK_SECONDS)
        )
        return copies - Counter(set(copies))


def reconcile(seen: Evidence) -> tuple[dict[str, int], dict[str, int]]:
    """Return the number of cases of each problem, and of each thing that is no problem."""
    notes: dict[str, int] = {}
    found = [
        *_dispatches(seen, notes),
        *_dead_letters(seen, notes),
        *_leads(seen, notes),
        *_orders(seen, notes),
    ]
    with Database(seen.url) as database:
        verdict = verify(database, seen.heads)
    notes["audit records"] = verdict.records
    found.append(("faults in the audit chain", len(verdict.problems)))
    return {problem: count for problem, count in found if count}, notes


def _differ(one: Counter[str], other: Counter[str]) -> int:
    return len((one - other) + (other - one))


def _dispatches(seen: Evidence, notes: dict[str, int]) -> Iterator[tuple[str, int]]:
    rows = seen.counted("SELECT id::text FROM dispatch_errors")
    resolved = seen.counted("SELECT id::text FROM dispatch_errors WHERE resolved_at IS NOT NULL")
    dead = seen.counted(
        "SELECT item_id FROM upkeep.dead_letters WHERE kind = 'dispatch' AND is_open"
    )
    if seen.counted("SELECT tablename FROM pg_tables")["webhooks"]:
        given_up = seen.counted("SELECT id::text FROM webhooks WHERE status = 'given_up'")
        yield "dispatches whose status and dead letter disagree", _differ(given_up, dead)
    yield "dispatches missing", seen.shares["dispatches"] - len(rows)
    yield "dispatches not either resolved or dead", _differ(rows, resolved + dead)
    notes["dispatches lost"] = seen.shares["dispatches"] - len(resolved + dead)
    yield "dispatches resolved but never accepted", sum(not seen.accepted[key] for key in resolved)
    yield "dispatches without exactly one record", _differ(resolved, seen.audited("delivered"))

    # A request is accounted for if its result was stored, or if a fault took down its sweep.
    stored = seen.counted(
        "SELECT dispatch_id FROM upkeep.dispatch_attempts WHERE outcome <> 'late'"
    )
    orphans = sql(
        seen.url, "SELECT dispatch_id, pid, extract(epoch FROM last_seen)::float FROM orphans"
    )
    excused = Counter(
        key for key, pid, until in orphans if seen.was_cut_off(pid, until, seen.lease_seconds + 1)
    )
    ours = Counter({key: n for key, n in seen.requests.items() if key in rows})
    yield "repeated dispatches that no fault explains", len(ours - stored - excused)
    yield (
        "requests under an unknown id",
        sum(not k.startswith("order-") for k in seen.requests - ours),
    )
    notes["dispatches delivered"] = len(resolved)
    notes["dispatches accepted more than once"] = sum(seen.accepted[key] > 1 for key in rows)


def _dead_letters(seen: Evidence, notes: dict[str, int]) -> Iterator[tuple[str, int]]:
    items = seen.counted("SELECT kind || item_id FROM upkeep.dead_letters")
    refunded = Counter({f"dispatch{key}": n for key, n in seen.audited("refunded").items()})
    entries = seen.counted("SELECT 'DL-' || id FROM upkeep.dead_letters WHERE kind <> 'outbox'")
    alerts = seen.counted(
        "SELECT substring(body FROM 'DL-[0-9]+') FROM upkeep.outbox"
        " WHERE kind LIKE '%dead_letter' AND NOT is_digest"
    )
    yield "items with more than one dead letter", sum(n > 1 for n in (items - refunded).values())
    yield "dead letters without exactly one alert", _differ(entries, alerts)
    notes["dead letters"] = items.total()
    # The rest could have gone through. An entry that was later withdrawn counts too.
    planted = seen.counted(
        "SELECT 'dispatch' || id FROM dispatch_errors"
        f" WHERE webhook_url = '{seen.dead_receiver}' OR event_type = 'spent'"
        " UNION ALL SELECT 'order' || order_id FROM upkeep.orders WHERE order_id::int % 10 = 0"
    )
    notes["false dead letters"] = len(items.keys() - planted.keys())
    yield "false dead letters", notes["false dead letters"]
    notes["pauses"] = seen.counted("SELECT type FROM upkeep.events")["TargetPaused"]


def _leads(seen: Evidence, notes: dict[str, int]) -> Iterator[tuple[str, int]]:
    leads = Counter(map(str, range(1, seen.shares["leads"] + 1)))
    done = "SELECT id::text FROM leads WHERE protection_expired AND email ^@ 'sha256:'"
    events = "SELECT about_key FROM upkeep.events WHERE type = 'LeadProtectionExpired'"
    distinct = {arrival.key: body for arrival, body in seen.mails.items()}
    mailed = Counter(
        key for body in distinct.values() for key in re.findall(r"Company-(\d+);", body)
    )
    yield "leads left undone", _differ(leads, seen.counted(done))
    yield "leads without exactly one event", _differ(leads, seen.counted(events))
    yield "leads without exactly one mail", _differ(leads, mailed)
    for action in ("expired", "pseudonymized"):
        yield (
            f"leads without exactly one record of being {action}",
            _differ(leads, seen.audited(action)),
        )
    copies = Counter(arrival.key for arrival in seen.mails)
    tries = seen.counted("SELECT message_id::text FROM upkeep.outbox, generate_series(1, attempts)")
    notes["mails sent more than once"] = copies.total() - len(copies)
    yield "mails repeated unnoticed", len(copies - tries)
    yield "repeated mails that no fault explains", len(seen.unexplained(seen.mails))


def _orders(seen: Evidence, notes: dict[str, int]) -> Iterator[tuple[str, int]]:
    numbers = range(1, seen.shares["orders"] + 1)
    restarted = Counter(str(n) for n in numbers if n % 10)
    exhausted = Counter(str(n) for n in numbers if not n % 10)
    workflows = Counter(f"order-fulfillment-{key}-retry-1" for key in restarted)
    started = Counter(key for key in seen.accepted if key.startswith("order-"))
    counted_once = (
        "SELECT order_id FROM upkeep.orders WHERE status = 'processing' AND retry_count = 1"
    )
    entries = "SELECT item_id FROM upkeep.dead_letters WHERE kind = 'order'"
    events = "SELECT about_key FROM upkeep.events WHERE type = 'OrderMovedToDeadLetterQueue'"
    yield "orders without exactly one workflow id", _differ(workflows, started)
    yield "orders without exactly one increment", _differ(restarted, seen.counted(counted_once))
    yield "orders without exactly one record", _differ(restarted, seen.audited("restarted"))
    yield "exhausted orders without one dead letter", _differ(exhausted, seen.counted(entries))
    yield "exhausted orders without one event", _differ(exhausted, seen.counted(events))
    notes["workflow starts repeated"] = sum(seen.accepted[key] - 1 for key in started)
    yield "repeated starts that no fault explains", len(seen.unexplained(seen.workflow_starts))
