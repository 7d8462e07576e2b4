"""The state of things, read without Dagster, so that it works with Dagster down."""

from dataclasses import astuple, dataclass, field
from datetime import datetime

from orchestration.common.errors import MissingTableError, NotApplicableError
from orchestration.database import Transaction
from orchestration.delivery.dead_letters.listing import open_by_kind
from orchestration.delivery.pauses.paths import Pause, list_pauses
from orchestration.delivery.webhooks import backlog
from orchestration.delivery.webhooks.source import Source
from orchestration.health.daemon import Daemon
from orchestration.health.history.runs import last_successes
from orchestration.health.stalls import Stall
from orchestration.outbox.messages import Unsendable, unsendable, waiting_by_channel
from orchestration.settings import Settings

RED_CHECK = "check "  # how its name begins in `upkeep.troubles`
_RED_CHECKS = "SELECT name FROM upkeep.troubles WHERE name ^@ %(prefix)s ORDER BY 1"


@dataclass(frozen=True)
class JobStatus:
    enabled: bool
    live: bool
    last_success: datetime | None


@dataclass(frozen=True)
class Status:
    dispatches_due: int | None  # None: the sweep is switched off, or has no table
    oldest_due_seconds: float | None
    pauses: list[Pause]  # of targets, channels and orders
    messages_waiting: dict[str, int]  # by channel; alerts that have none are under "none"
    unsendable_messages: list[Unsendable]
    open_dead_letters: dict[str, int]
    red_checks: list[str]
    jobs: dict[str, JobStatus]
    # These two are read from Dagster's database.
    daemon: Daemon | None = None
    stalls: list[Stall] = field(default_factory=list)


def read_status(tx: Transaction, settings: Settings) -> Status:
    try:
        due, age = astuple(backlog.backlog(tx, Source.find(tx, settings)))
    except (NotApplicableError, MissingTableError):  # a red check reports the second
        due = age = None
    successes = last_successes(tx)
    return Status(
        dispatches_due=due,
        oldest_due_seconds=age,
        pauses=list_pauses(tx),
        messages_waiting=waiting_by_channel(tx),
        unsendable_messages=unsendable(tx, settings),
        open_dead_letters=open_by_kind(tx),
        red_checks=red_checks(tx),
        jobs={
            job: JobStatus(settings.job(job).enabled, settings.is_live(job), successes.get(job))
            for job in settings.job_names
        },
    )


def red_checks(tx: Transaction) -> list[str]:
    """The ERROR checks that failed when they last ran."""
    return [name.removeprefix(RED_CHECK) for name in tx.column(_RED_CHECKS, prefix=RED_CHECK)]
