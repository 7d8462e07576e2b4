"""Dead letters, and deciding what becomes of them."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from orchestration.api.dependencies import Prose
from orchestration.common.errors import ConflictError, UsageError
from orchestration.common.wording import counted, listed
from orchestration.console.dependencies import Confirmation, Line, Number, Once, SignedIn
from orchestration.console.filters import Filters
from orchestration.console.rendering import notice, render
from orchestration.console.timeline import timeline
from orchestration.console.wording import label
from orchestration.core.dead_letters import Resolved
from orchestration.delivery.dead_letters.entries import exact_name
from orchestration.delivery.dead_letters.resolution import Resolution
from orchestration.delivery.listing import PER_PAGE, Search

router = APIRouter(prefix="/dead-letters")


class Choice(Filters):
    """The entries that are ticked, or all that the filters match."""

    resolution: Resolution
    scope: Literal["ticked", "all"] = "ticked"
    numbers: list[Number] = Field(default_factory=list)

    @property
    def chosen(self) -> Search:
        if self.scope == "all":
            return replace(self.search, is_open=True)
        if not self.numbers:
            raise UsageError("tick some dead letters first, or choose all that match")
        return Search(numbers=self.numbers)


class Decision(Choice, Confirmation):
    up_to_number: Number  # what has died since the preview is left alone
    notes: Prose = ""
    customer_reason: Prose = ""


@router.get("")
def dead_letters(
    request: Request, upkeep: SignedIn, filters: Annotated[Filters, Query()]
) -> Response:
    listing = upkeep.deliveries.dead(filters.search, filters.page)
    resolved = [(item.kind, item.item_id) for item in listing.items if filters.state == "resolved"]
    fates = upkeep.deliveries.fates(resolved) if resolved else {}
    return render(
        request,
        "dead_letters.html",
        listing=listing,
        fates=fates,
        filters=filters,
        per_page=PER_PAGE,
    )


@router.post("/preview")
def preview(request: Request, upkeep: SignedIn, choice: Annotated[Choice, Form()]) -> Response:
    summary = upkeep.deliveries.dead(choice.chosen).summary
    if not summary.total:
        raise ConflictError("none of these is open any more; reload the page")
    return render(request, "dialogs/resolve.html", choice=choice, summary=summary)


@router.post("/resolve")
def resolve(upkeep: SignedIn, once: Once, given: Annotated[Decision, Form()]) -> Response:
    def carry_out() -> str:
        search = replace(given.chosen, up_to_number=given.up_to_number)
        entries = upkeep.deliveries.dead_entries(search)
        outcomes = upkeep.dead_letters.resolve(
            entries, given.resolution, given.notes, given.customer_reason
        )
        return _worded(Resolved.of(outcomes), given.resolution)

    return notice(once(given, carry_out))


@router.get("/{reference}")
def dead_letter(request: Request, upkeep: SignedIn, reference: Line) -> Response:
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
