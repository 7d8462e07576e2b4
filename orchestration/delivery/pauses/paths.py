"""A path, and what is on record while it is failing."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from orchestration.database import Queries, Transaction
from orchestration.delivery.dead_letters.entries import Kind
from orchestration.delivery.pauses.faults import Blame

SQL = Queries(__file__)
ALL_PAUSES = SQL.all_pauses


@dataclass(frozen=True)
class Path:
    kind: Kind
    target: str
    receiver: str = ""


@dataclass
class PathState:
    failing_since: datetime
    failures: int = 0  # in a row
    counted: list[str] = field(default_factory=list)  # the items that those cost an attempt
    cause: str = ""
    blame: Blame = "unclear"
    paused_at: datetime | None = None
    is_confirmed: bool = False  # a probe has failed too, so people have been told
    probes: int = 0
    next_probe_at: datetime | None = None

    @property
    def is_paused(self) -> bool:
        return self.paused_at is not None

    @property
    def probes_in_order(self) -> bool:
        """Whether any item makes as good a probe as another, so that none needs to overtake."""
        return self.blame == "path" and not self.probes

    def is_waiting(self, now: datetime) -> bool:
        return self.next_probe_at is not None and now < self.next_probe_at


@dataclass(frozen=True)
class Pause:
    """A pause that failed attempts have caused, or that a person has ordered."""

    kind: Kind
    target: str
    receiver: str | None  # None: by hand, and so on every receiver
    cause: str
    paused_at: datetime
    paused_by: str | None
    next_probe_at: datetime | None

    @property
    def path(self) -> Path:
        return Path(self.kind, self.target, self.receiver or "")


def state_of(tx: Transaction, path: Path, *, lock: bool = False) -> PathState | None:
    query = SQL.lock_state.format(state=SQL.state) if lock else SQL.state
    return tx.fetch_first(PathState, query, **vars(path))


def list_pauses(tx: Transaction, *kinds: Kind) -> list[Pause]:
    """The pauses of these kinds, or of all kinds. The oldest comes first."""
    query = SQL.list_pauses.format(pauses=ALL_PAUSES)
    return tx.fetch(Pause, query, kinds=list(kinds or get_args(Kind)))


def paused_targets(tx: Transaction) -> set[str]:
    return {pause.target for pause in list_pauses(tx, "dispatch")}


def probe_now(tx: Transaction, path: Path) -> None:
    tx.run(SQL.probe_now, **vars(path))


def least_recently_tried(tx: Transaction, path: Path, item_ids: list[str]) -> list[str]:
    """The items in the order in which probes should try them: the untried ones first."""
    return tx.column(SQL.least_recently_tried, kind=path.kind, item_ids=item_ids)
