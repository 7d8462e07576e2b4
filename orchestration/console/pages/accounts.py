"""Accounts and API tokens. Their names are unique, so a form that is sent twice adds one."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import Field

from orchestration.common.roles import Role, parse_roles
from orchestration.console.dependencies import Fields, ShortText, SignedIn, address_of
from orchestration.console.rendering import notice, redirect, render, url

router = APIRouter()


class AccountForm(Fields):
    name: ShortText


class WithRoles(AccountForm):
    roles: list[str] = Field(default_factory=list)

    @property
    def chosen(self) -> list[Role]:
        return parse_roles(self.roles)


class Account(WithRoles):
    password: str = ""


class NewPassword(Fields):
    old: str
    new: str


@router.get("/accounts")
def accounts(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "accounts.html", users=upkeep.users.all(), tokens=upkeep.tokens.all())


@router.get("/accounts/new")
def ask_for_account(request: Request) -> Response:
    return render(request, "dialogs/account.html", user=None)


@router.post("/accounts/new")
def add_account(upkeep: SignedIn, given: Annotated[Account, Form()]) -> Response:
    upkeep.users.add(given.name, given.password, *given.chosen)
    return notice(f"Added {given.name}.")


@router.get("/accounts/change")
def ask_for_change(request: Request, upkeep: SignedIn, name: ShortText) -> Response:
    return render(request, "dialogs/account.html", user=upkeep.users.get(name))


@router.post("/accounts/change")
def change_account(upkeep: SignedIn, given: Annotated[Account, Form()]) -> Response:
    roles = given.chosen
    if given.password:
        upkeep.users.set_password(given.name, given.password)
    upkeep.users.set_roles(given.name, *roles)
    return notice(f"Changed {given.name}.")


@router.get("/accounts/disable")
def ask_to_disable(request: Request, upkeep: SignedIn, name: ShortText) -> Response:
    return render(request, "dialogs/disable.html", user=upkeep.users.get(name))


@router.post("/accounts/disable")
def disable(upkeep: SignedIn, given: Annotated[AccountForm, Form()]) -> Response:
    upkeep.users.disable(given.name)
    return notice(f"Disabled {given.name}, and ended the account's sessions.")


@router.post("/accounts/enable")
def enable(upkeep: SignedIn, given: Annotated[AccountForm, Form()]) -> Response:
    upkeep.users.enable(given.name)
    return notice(f"Enabled {given.name}.")


@router.get("/tokens/new")
def ask_for_token(request: Request) -> Response:
    return render(request, "dialogs/token.html")


@router.post("/tokens/new")
def add_token(request: Request, upkeep: SignedIn, given: Annotated[WithRoles, Form()]) -> Response:
    secret = upkeep.tokens.add(given.name, *given.chosen)
    return render(request, "dialogs/token_added.html", name=given.name, secret=secret)


@router.get("/tokens/revoke")
def ask_to_revoke(request: Request, name: ShortText) -> Response:
    return render(request, "dialogs/revoke.html", name=name)


@router.post("/tokens/revoke")
def revoke(upkeep: SignedIn, given: Annotated[AccountForm, Form()]) -> Response:
    upkeep.tokens.revoke(given.name)
    return notice(f"Revoked {given.name}.")


@router.get("/password")
def ask_for_password(request: Request) -> Response:
    return render(request, "dialogs/password.html")


@router.post("/password")
def change_password(
    request: Request, upkeep: SignedIn, given: Annotated[NewPassword, Form()]
) -> Response:
    upkeep.users.change_own_password(given.old, given.new, address_of(request))
    return redirect(request, url("/sign-in"))
