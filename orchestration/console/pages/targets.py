"""The targets of dispatches."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from orchestration.api.dependencies import Prose
from orchestration.common.wording import counted
from orchestration.console.dependencies import ChangeForm, OncePerForm, SignedIn
from orchestration.console.rendering import notice, render

router = APIRouter(prefix="/targets")


class AboutTarget(ChangeForm):
    target: Prose = ""  # the application's rows may have an empty one


class PauseForm(AboutTarget):
    reason: Prose


@router.get("")
def targets(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "targets.html", targets=upkeep.targets.all())


@router.get("/pause")
def ask_to_pause(request: Request, upkeep: SignedIn, target: Prose = "") -> Response:
    return render(request, "dialogs/pause.html", target=upkeep.targets.get(target))


@router.get("/reason")
def show_reason(request: Request, upkeep: SignedIn, target: Prose = "") -> Response:
    return render(request, "dialogs/pause_reason.html", target=upkeep.targets.get(target))


@router.post("/pause")
def pause(upkeep: SignedIn, once: OncePerForm, given: Annotated[PauseForm, Form()]) -> Response:
    name = once(given, lambda: upkeep.targets.pause(given.target, given.reason).name)
    return notice(f"Paused {name}.")


@router.post("/resume")
def resume(upkeep: SignedIn, once: OncePerForm, given: Annotated[AboutTarget, Form()]) -> Response:
    name = once(given, lambda: upkeep.targets.resume(given.target).name)
    return notice(f"Resumed {name}.")


@router.post("/probe")
def probe(upkeep: SignedIn, once: OncePerForm, given: Annotated[AboutTarget, Form()]) -> Response:
    name = once(given, lambda: upkeep.targets.probe(given.target).name)
    return notice(f"The next sweep probes {name}, and resumes it if that succeeds.")


@router.get("/retry")
def ask_to_retry(request: Request, upkeep: SignedIn, target: Prose = "") -> Response:
    return render(request, "dialogs/retry_target.html", target=upkeep.targets.get(target))


@router.post("/retry")
def retry(upkeep: SignedIn, once: OncePerForm, given: Annotated[AboutTarget, Form()]) -> Response:
    def make_due() -> str:
        made_due = upkeep.dispatches.retry(target=given.target).made_due
        return f"Made {counted(len(made_due), 'dispatch', 'dispatches')} due now."

    return notice(once(given, make_due))
