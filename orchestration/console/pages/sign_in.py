"""Signing in and out, and the question that nginx asks for Dagster's UI."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from pydantic import field_validator

from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import Login
from orchestration.console.dependencies import BeforeSignIn, Fields, address_of, current_login
from orchestration.console.rendering import redirect, render, url

router = APIRouter()


class NextPage(Fields):
    next: str = url("/")

    @field_validator("next")
    @classmethod
    def _on_this_host(cls, path: str) -> str:
        return path if re.fullmatch(r"/(?![/\\])[!-~]{0,1000}", path) else url("/")


class Credentials(NextPage):
    name: str = ""
    password: str = ""


def enter(request: Request, secret: str, destination: NextPage) -> Response:
    request.session.clear()
    request.session["secret"] = secret
    return redirect(request, destination.next)


@router.get("/sign-in")
def sign_in_page(request: Request, given: Annotated[NextPage, Query()]) -> Response:
    return render(request, "sign_in.html", next=given.next, name="", problem=None)


@router.post("/sign-in")
def sign_in(
    request: Request, upkeep: BeforeSignIn, given: Annotated[Credentials, Form()]
) -> Response:
    try:
        secret = upkeep.server.sign_in.with_password(
            given.name, given.password, address_of(request)
        )
    except ForbiddenError as refused:
        again = {"next": given.next, "name": given.name, "problem": str(refused)}
        return render(request, "sign_in.html", status_code=403, **again)
    return enter(request, secret, given)


@router.get("/sign-in/link")
def link_page(request: Request) -> Response:
    """The secret follows a `#`, so it reaches no log, and a link's preview does not use it up."""
    return render(request, "sign_in_link.html")


@router.post("/sign-in/link")
def use_link(
    request: Request, upkeep: BeforeSignIn, secret: Annotated[str, Form()] = ""
) -> Response:
    return enter(request, upkeep.server.sign_in.with_link(secret), NextPage())


@router.post("/sign-out")
def sign_out(request: Request, upkeep: BeforeSignIn) -> Response:
    upkeep.server.sign_in.end_session(request.session.get("secret", ""))
    request.session.clear()
    return redirect(request, url("/sign-in"))


@router.get("/auth")
def authorize_dagster(login: Annotated[Login | None, Depends(current_login)]) -> Response:
    """For nginx's `auth_request`, which chooses Dagster's web server by the header."""
    if not login:
        return Response(status_code=401)
    access = "launch" if login.has("operator") else "read"
    return Response(status_code=204, headers={"Upkeep-Dagster-Access": access})
