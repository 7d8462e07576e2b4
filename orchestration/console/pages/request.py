"""One request: its receipt, the officer's decisions about it, and the reply."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from orchestration.api.dependencies import Prose
from orchestration.console.dependencies import ChangeForm, Fields, OncePerForm, ShortText, SignedIn
from orchestration.console.rendering import notice, render
from orchestration.privacy.reply.letters import Subject, subjects_for
from orchestration.settings.privacy import Language

router = APIRouter(prefix="/requests")
RequestDecision = Literal["verify", "extend", "refuse", "withdraw", "accept"]


class Reasoned(ChangeForm):
    reason: Prose = ""


class RecipientForm(ChangeForm):
    recipient: ShortText


class WhichLetter(Fields):
    about: Subject | None = None
    language: Language | None = None


@router.get("/{reference}")
def receipt(request: Request, upkeep: SignedIn, reference: ShortText) -> Response:
    found = upkeep.requests.get(reference)
    return render(request, "request.html", found=found, subjects=subjects_for(found))


@router.get("/{reference}/letter")
def letter(
    request: Request, upkeep: SignedIn, reference: ShortText, which: Annotated[WhichLetter, Query()]
) -> Response:
    text = upkeep.requests.letter(reference, about=which.about, language=which.language)
    found = upkeep.requests.get(reference)
    return render(
        request, "letter.html", found=found, text=text, which=which, subjects=subjects_for(found)
    )


@router.get("/{reference}/confirm")
def ask_to_confirm(
    request: Request, upkeep: SignedIn, reference: ShortText, recipient: ShortText
) -> Response:
    return render(
        request, "dialogs/confirm.html", found=upkeep.requests.get(reference), recipient=recipient
    )


@router.post("/{reference}/confirm")
def confirm(
    upkeep: SignedIn,
    once: OncePerForm,
    reference: ShortText,
    given: Annotated[RecipientForm, Form()],
) -> Response:
    name = once(given, lambda: upkeep.requests.confirm(reference, given.recipient).reference)
    return notice(f"Your confirmation is on the receipt of {name}.")


@router.get("/{reference}/{decision}")
def ask_to_decide(
    request: Request, upkeep: SignedIn, reference: ShortText, decision: RequestDecision
) -> Response:
    return render(
        request, "dialogs/decide.html", found=upkeep.requests.get(reference), decision=decision
    )


@router.post("/{reference}/{decision}")
def decide(
    upkeep: SignedIn,
    once: OncePerForm,
    reference: ShortText,
    decision: RequestDecision,
    given: Annotated[Reasoned, Form()],
) -> Response:
    name = once(
        given, lambda: getattr(upkeep.requests, decision)(reference, given.reason).reference
    )
    return notice(f"That is on the receipt of {name}.")
