"""What a delivery has done, for its run and for the audit trail."""

from collections import Counter
from dataclasses import dataclass, field

from orchestration.audit import Actor, record
from orchestration.database import Queries, Transaction
from orchestration.outbox.alerts import UnsentAlert
from orchestration.outbox.messages import Unsendable

SQL = Queries(__file__)


@dataclass(frozen=True)
class _Subjects:
    channel: str
    kind: str
    recipient_id: str | None
    about: str
    keys: list[str]


@dataclass
class DeliveryReport:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by channel and outcome
    settings_faults: list[str] = field(default_factory=list)
    unsent_alerts: list[UnsentAlert] = field(default_factory=list)  # the newest few
    unsendable: list[Unsendable] = field(default_factory=list)


def record_messages(tx: Transaction, actor: Actor, outcome: str, ids: list[int]) -> None:
    for group in tx.fetch(_Subjects, SQL.subjects, ids=ids):
        details = {
            "channel": group.channel,
            "template": group.kind,
            "recipient": group.recipient_id,
        }
        record(tx, actor, f"message_{outcome}", table=group.about, keys=group.keys, details=details)
