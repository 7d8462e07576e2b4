"""One request: its receipt, the officer's decisions about it, and the reply."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from orchestration.api.dependencies import Prose
from orchestration.console.dependencies import Confirmation, Fields, Line, Once, SignedIn
from orchestration.console.rendering import notice, render
from orchestration.privacy.reply.letters import Subject, subjects_for
from orchestration.settings.privacy import Language

router = APIRouter(prefix="/requests")
Decision = Literal["verify", "extend", "refuse", "withdraw", "accept"]


class Reasoned(Confirmation):
    reason: Prose = ""


class Named(Confirmation):
    recipient: Line


class WhichLetter(Fields):
    about: Subject | None = None
    language: Language | None = None


@router.get("/{reference}")
def receipt(request: Request, upkeep: SignedIn, reference: Line) -> Response:
    found = upkeep.requests.get(reference)
    return render(request, "request.html", found=found, subjects=subjects_for(found))


@router.get("/{reference}/letter")
def letter(
    request: Request, upkeep: SignedIn, reference: Line, which: Annotated[WhichLetter, Query()]
) -> Response:
    text = upkeep.requests.letter(reference, about=which.about, language=which.language)
    found = upkeep.requests.get(reference)
    return render(
        request, "letter.html", found=found, text=text, which=which, subjects=subjects_for(found)
    )


@router.get("/{reference}/confirm")
def ask_to_confirm(
    request: Request, upkeep: SignedIn, reference: Line, recipient: Line
) -> Response:
    return render(
        request, "dialogs/confirm.html", found=upkeep.requests.get(reference), recipient=recipient
    )


@router.post("/{reference}/confirm")
def confirm(
    upkeep: SignedIn, once: Once, reference: Line, given: Annotated[Named, Form()]
) -> Response:
    name = once(given, lambda: upkeep.requests.confirm(reference, given.recipient).reference)
    return notice(f"Your confirmation is on the receipt of {name}.")


@router.get("/{reference}/{decision}")
def ask_to_decide(
    request: Request, upkeep: SignedIn, reference: Line, decision: Decision
) -> Response:
    return render(
        request, "dialogs/decide.html", found=upkeep.requests.get(reference), decision=decision
    )


@router.post("/{reference}/{decision}")
def decide(
    upkeep: SignedIn,
    once: Once,
    reference: Line,
    decision: Decision,
    given: Annotated[Reasoned, Form()],
) -> Response:
    name = once(
        given, lambda: getattr(upkeep.requests, decision)(reference, given.reason).reference
    )
    return notice(f"That is on the receipt of {name}.")
