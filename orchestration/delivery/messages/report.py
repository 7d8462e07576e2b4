"""What a delivery has done, for its run and for the audit trail."""

from collections import Counter
from dataclasses import dataclass, field

from orchestration.audit import Actor, record
from orchestration.audit.actions import Action
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Queries, Table, Transaction
from orchestration.outbox.alerts import UnsentAlert
from orchestration.outbox.messages import Unsendable
from orchestration.settings import Settings

SQL = Queries(__file__)
_ACTIONS: dict[str, Action] = {
    "sent": "message_sent",
    "logged": "message_logged",
    "dead": "message_dead",
}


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


def record_messages(
    tx: Transaction, settings: Settings, actor: Actor, outcome: str, ids: list[int]
) -> None:
    for group in tx.fetch(_Subjects, SQL.subjects, ids=ids):
        details = {
            "channel": group.channel,
            "template": group.kind,
            "recipient": group.recipient_id,
        }
        ruled = _ruled_table(settings, group.kind, group.about)
        table = mask_of(tx, settings, ruled) if ruled else group.about
        record(tx, actor, _ACTIONS[outcome], table=table, keys=group.keys, details=details)


def _ruled_table(settings: Settings, kind: str, label: str) -> Table | None:
    """The application's table that a rule's mail is about. Other messages are about deliveries."""
    if label.startswith("upkeep.") or kind.startswith("dead_letter_"):
        return None
    own = (Table.own("", rule) for rule in settings.rules.values() if rule.notify)
    tables = [Table.reference(settings, "leads"), *own]
    # The rule may be gone by now. Of a table that is not found, every key is masked.
    return next((each for each in tables if each.label == label), Table.named("public", label))
