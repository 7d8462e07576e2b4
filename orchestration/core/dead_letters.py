"""Resolves dead letters of every kind, by handing each to its duty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self, get_args

from orchestration.common.camel_case import CamelModel
from orchestration.common.errors import UsageError
from orchestration.common.wording import listed
from orchestration.core.arguments import Count
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.free_text import WITHHELD, may_read_free_text
from orchestration.database import Transaction
from orchestration.delivery.dead_letters import views
from orchestration.delivery.dead_letters.entries import DeadLetter, Kind, find_entry
from orchestration.delivery.dead_letters.listing import (
    CauseGroup,
    Filter,
    by_cause,
    count_entries,
    list_entries,
    open_targets,
)
from orchestration.delivery.dead_letters.resolution import Decision, Outcome, Resolution, Resolver
from orchestration.delivery.messages.decisions import resolve_messages
from orchestration.delivery.webhooks.attempts import LoggedAttempt, logged_attempts
from orchestration.delivery.webhooks.decisions import resolve_dispatches

MOST_AT_ONCE = 100_000


def _resolve_orders(resolver: Resolver, entries: Sequence[DeadLetter]) -> list[Outcome]:
    # Orders need an HTTP client, which merely listing dead letters should not load.
    from orchestration.delivery.orders.decisions import resolve_orders

    return resolve_orders(resolver, entries)


_BY_KIND: dict[Kind, Callable[[Resolver, Sequence[DeadLetter]], list[Outcome]]] = {
    "dispatch": resolve_dispatches,
    "order": _resolve_orders,
    "outbox": resolve_messages,
}


@dataclass(frozen=True)
class Selection:
    ids: Sequence[str] = ()
    wanted: Filter = field(default_factory=Filter)
    everything: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.ids, str) or not all(isinstance(each, str) for each in self.ids):
            raise UsageError('give the ids as a list of texts, such as ["DL-17"]')


def _select(tx: Transaction, selection: Selection) -> list[DeadLetter]:
    has_filter = selection.wanted != Filter()
    if bool(selection.ids) == (has_filter or selection.everything):
        raise UsageError(
            "name dead letters by id, or else by kind, target, cause, age or time, or all"
        )
    if selection.ids:
        found = (find_entry(tx, name) for name in selection.ids)
        return list({entry.id: entry for entry in found}.values())
    if (target := selection.wanted.target) and not count_entries(
        tx, Filter(target=target, is_open=None)
    ):
        known = listed(open_targets(tx), most=20) or "none"
        raise UsageError(f"no dead letter has the target {target}; open ones have: {known}")
    entries = list_entries(tx, selection.wanted, limit=MOST_AT_ONCE + 1)
    if len(entries) > MOST_AT_ONCE:
        raise UsageError(f"more than {MOST_AT_ONCE:,} dead letters match; narrow the choice")
    return entries


class Resolved(CamelModel):
    resolved: list[str]
    failed: dict[str, str]
    not_told: list[str]
    paused_targets: list[str]  # their retried rows are due, but go on waiting

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        return cls(
            resolved=[each.entry.reference for each in outcomes if not each.error],
            failed={each.entry.reference: str(each.error) for each in outcomes if each.error},
            not_told=sorted({who for each in outcomes for who in each.untold}),
            paused_targets=sorted(
                {o.entry.target for o in outcomes if o.is_paused and not o.error}
            ),
        )


class DeadLetters(Operations):
    @needs("viewer")
    def find(
        self, wanted: Filter | None = None, limit: Count = 50, offset: Count = 0
    ) -> tuple[list[DeadLetter], int]:
        """A page of the entries that match, oldest first, and how many match in all."""
        page = self.page(wanted := wanted or Filter(), limit, offset)
        with self._session.reading() as tx:
            return page, count_entries(tx, wanted)

    @needs("viewer")
    def page(
        self, wanted: Filter, limit: Count, offset: Count = 0, *, newest_first: bool = False
    ) -> list[DeadLetter]:
        with self._session.reading() as tx:
            page = list_entries(tx, wanted, limit, offset, newest_first=newest_first)
        return page if self._session.actor.login else [*map(DeadLetter.with_reported_reason, page)]

    @needs("viewer")
    def get(self, name: str) -> views.EntryWithHistory:
        """An entry by its reference, or by its item's id. An ambiguous name is refused."""
        session = self._session
        with session.reading() as tx:
            entry = find_entry(tx, name)
            view = views.with_history(tx, entry)
        others = [s for s in view.history if s.has_free_text and s.by != session.actor.operator]
        if (others or entry.reported_reason) and may_read_free_text(session, "dead_letters.get"):
            return views.EntryWithHistory.of(entry.with_reported_reason(), history=view.history)
        history = [
            step.model_copy(update={"notes": WITHHELD}) if step in others else step
            for step in view.history
        ]
        return views.EntryWithHistory.of(entry, history=history)

    @needs("viewer")
    def attempts(self, entry: views.EntryView) -> list[LoggedAttempt]:
        if entry.kind != "dispatch":  # an order or a message may share a dispatch's id
            return []
        with self._session.reading() as tx:
            return logged_attempts(tx, entry.item_id, with_answers=not self._session.actor.login)

    @needs("viewer")
    def statistics(self) -> views.Statistics:
        with self._session.reading() as tx:
            return views.statistics(tx)

    @needs("viewer")
    def by_cause(self, wanted: Filter, most_numbers: int = 0) -> list[CauseGroup]:
        with self._session.reading() as tx:
            return by_cause(tx, wanted, most_numbers)

    @needs("viewer")
    def select(self, selection: Selection) -> list[DeadLetter]:
        with self._session.reading() as tx:
            return _select(tx, selection)

    @needs("operator")
    def resolve(
        self,
        entries: Sequence[DeadLetter],
        resolution: Resolution,
        notes: str = "",
        customer_reason: str = "",
    ) -> list[Outcome]:
        """The customer of a cancelled order reads `customer_reason`, and never the notes."""
        session = self._session
        decision = Decision(resolution, session.actor.operator or "", notes, customer_reason)
        if resolution not in get_args(Resolution):
            raise UsageError(f"choose a resolution from {', '.join(get_args(Resolution))}")
        if not decision.by.strip():
            raise UsageError("say who resolves it")
        with session.changing() as database:
            resolver = Resolver(database, session.settings, session.actor, decision)
            return [
                outcome
                for kind, resolve_kind in _BY_KIND.items()
                if (of_kind := [entry for entry in entries if entry.kind == kind])
                for outcome in resolve_kind(resolver, of_kind)
            ]
