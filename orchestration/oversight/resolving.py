"""Resolves dead letters of every kind, by handing each to its duty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

from orchestration.camel_case import CamelModel
from orchestration.database import Transaction
from orchestration.dead_letters.entries import Entry, Filter, Kind, find_entry, list_entries
from orchestration.dead_letters.resolution import Outcome, Resolver
from orchestration.dispatch.decisions import resolve_dispatches
from orchestration.errors import UsageError
from orchestration.notifications.decisions import resolve_messages
from orchestration.orders.decisions import resolve_orders

MOST_AT_ONCE = 100_000

_BY_KIND: dict[Kind, Callable[[Resolver, Sequence[Entry]], list[Outcome]]] = {
    "dispatch": resolve_dispatches,
    "order": resolve_orders,
    "outbox": resolve_messages,
}


@dataclass(frozen=True)
class Selection:
    ids: Sequence[str] = ()
    wanted: Filter = field(default_factory=Filter)
    everything: bool = False


def select(tx: Transaction, selection: Selection) -> list[Entry]:
    has_filter = selection.wanted != Filter()
    if bool(selection.ids) == (has_filter or selection.everything):
        raise UsageError("name dead letters by id, or else by kind, target, cause or age, or all")
    if selection.ids:
        found = (find_entry(tx, name) for name in selection.ids)
        return list({entry.id: entry for entry in found}.values())
    entries = list_entries(tx, selection.wanted, limit=MOST_AT_ONCE + 1)
    if len(entries) > MOST_AT_ONCE:
        raise UsageError(f"more than {MOST_AT_ONCE} dead letters match; narrow the choice")
    return entries


def resolve(resolver: Resolver, entries: Sequence[Entry]) -> list[Outcome]:
    if not resolver.decision.by.strip():
        raise UsageError("say who resolves it")
    return [
        outcome
        for kind, resolve_kind in _BY_KIND.items()
        if (of_kind := [entry for entry in entries if entry.kind == kind])
        for outcome in resolve_kind(resolver, of_kind)
    ]


class Resolved(CamelModel):
    resolved: list[str]
    failed: dict[str, str]
    not_told: list[str]

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        return cls(
            resolved=[each.entry.reference for each in outcomes if not each.error],
            failed={each.entry.reference: str(each.error) for each in outcomes if each.error},
            not_told=sorted({who for each in outcomes for who in each.untold}),
        )
