"""Dead letters, and deciding what becomes of them."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from orchestration.api.dependencies import Prose
from orchestration.common.errors import ConflictError, UsageError
from orchestration.common.wording import counted, listed
from orchestration.console.dependencies import ChangeForm, Number, OncePerForm, ShortText, SignedIn
from orchestration.console.filters import PER_PAGE, Filters
from orchestration.console.rendering import notice, render
from orchestration.console.timeline import timeline
from orchestration.console.wording import label
from orchestration.core.dead_letters import Resolved, Selection
from orchestration.delivery.dead_letters.entries import exact_name
from orchestration.delivery.dead_letters.listing import Filter
from orchestration.delivery.dead_letters.resolution import Resolution

router = APIRouter(prefix="/dead-letters")


class ChoiceForm(Filters):
    """The entries that are ticked, or all that the filters match."""

    resolution: Resolution
    scope: Literal["ticked", "all"] = "ticked"
    numbers: list[Number] = Field(default_factory=list)

    @property
    def chosen(self) -> Filter:
        if self.scope == "all":
            return replace(self.dead, is_open=True)
        if not self.numbers:
            raise UsageError("tick some dead letters first, or choose all that match")
        return Filter(numbers=self.numbers)


class DecisionForm(ChoiceForm, ChangeForm):
    up_to_number: Number  # what has died since the preview is left alone
    notes: Prose = ""
    customer_reason: Prose = ""


@router.get("")
def dead_letters(
    request: Request, upkeep: SignedIn, filters: Annotated[Filters, Query()]
) -> Response:
    entries = upkeep.dead_letters.page(filters.dead, PER_PAGE, filters.offset, newest_first=True)
    resolved = [(each.kind, each.item_id) for each in entries if not each.is_open]
    fates = upkeep.deliveries.fates(resolved) if resolved else {}
    return render(
        request,
        "dead_letters.html",
        entries=entries,
        causes=upkeep.dead_letters.by_cause(filters.dead),
        fates=fates,
        filters=filters,
        per_page=PER_PAGE,
    )


@router.post("/preview")
def preview(request: Request, upkeep: SignedIn, choice: Annotated[ChoiceForm, Form()]) -> Response:
    if not (causes := upkeep.dead_letters.by_cause(choice.chosen)):
        raise ConflictError("none of these is open any more; reload the page")
    return render(request, "dialogs/resolve.html", choice=choice, causes=causes)


@router.post("/resolve")
def resolve(
    upkeep: SignedIn, once: OncePerForm, given: Annotated[DecisionForm, Form()]
) -> Response:
    def carry_out() -> str:
        wanted = replace(given.chosen, up_to_number=given.up_to_number)
        entries = upkeep.dead_letters.select(Selection(wanted=wanted))
        outcomes = upkeep.dead_letters.resolve(
            entries, given.resolution, given.notes, given.customer_reason
        )
        return _worded(Resolved.of(outcomes), given.resolution)

    return notice(once(given, carry_out))


@router.get("/{reference}")
def dead_letter(request: Request, upkeep: SignedIn, reference: ShortText) -> Response:
    entry = upkeep.dead_letters.get(exact_name(reference))
    moments = timeline(upkeep, entry.kind, entry.item_id, entry.history)
    item = entry.kind, entry.item_id
    fate = upkeep.deliveries.fates([item]).get(item) if entry.resolved else None
    return render(request, "dead_letter.html", entry=entry, moments=moments, fate=fate)


def _worded(result: Resolved, resolution: Resolution) -> str:
    reasons = listed(list(result.failed.values()), most=3)
    if not result.resolved:
        raise ConflictError(reasons or "somebody else has resolved these meanwhile")
    parts = [f"{label(resolution).capitalize()} {counted(len(result.resolved), 'dead letter')}."]
    if result.failed:
        parts.append(f"{len(result.failed):,} could not be: {reasons}.")
    if result.paused_targets:
        parts.append(
            f"Nothing is sent to {listed(result.paused_targets, most=3)} until it resumes."
        )
    return " ".join([*parts, *(f"Could not tell {who}." for who in result.not_told)])
