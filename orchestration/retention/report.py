"""What a rule's run did."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import islice

from orchestration.database.problems import Problem
from orchestration.retention.batch import Batcher, BatchOutcome

MOST_IDS = 1000


@dataclass
class RuleReport:
    """What a run did, or in a dry run would do. The lists name the first `MOST_IDS` rows."""

    cutoff: datetime
    due: int = 0
    done: int = 0
    late: int = 0
    held: int = 0
    locked: int = 0
    refused: int = 0
    ids: list[str] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)  # why a row was held or locked
    refusals: dict[str, str] = field(default_factory=dict)
    mails: Counter[str] = field(default_factory=Counter)
    # By the day on which the rows fell due, in the configured time zone.
    due_by_day: Counter[date] = field(default_factory=Counter)
    done_by_day: Counter[date] = field(default_factory=Counter)
    held_by_day: Counter[date] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)  # what a reader of a dry run should know
    copies: list[Problem] = field(default_factory=list)  # of a dry run; they stop a real one

    @property
    def counts(self) -> dict[str, int]:
        return {name: count for name, count in vars(self).items() if isinstance(count, int)}

    def add(self, batcher: Batcher, outcome: BatchOutcome) -> None:
        rule, mask = batcher.rule, batcher.mask
        self.done += len(outcome.done)
        self.done_by_day.update(row.due_on for row in outcome.done)
        self.late += sum(row.is_late for row in outcome.done)
        self.held += len(outcome.held)
        self.locked += len(outcome.locked)
        self.refused += len(outcome.refused)
        self.ids += mask.each(row.key for row in outcome.done[: MOST_IDS - len(self.ids)])
        waiting = outcome.held | outcome.locked
        for listed, more in ((self.waiting, waiting), (self.refusals, outcome.refused)):
            first = islice(more.items(), MOST_IDS - len(listed))
            listed.update((mask.shown(key), reason) for key, reason in first)
        if rule.mail:
            self.mails.update(rule.mail.recipient_id(rule.columns_of(row)) for row in outcome.done)
