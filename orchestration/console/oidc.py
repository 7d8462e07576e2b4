"""Signing in through an OpenID Connect provider. Authlib checks the state, nonce and signature."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from joserfc.errors import JoseError

from orchestration.console.dependencies import BeforeSignIn
from orchestration.console.pages.sign_in import Destination, enter
from orchestration.errors import ForbiddenError, ServiceError
from orchestration.redaction import clean, describe
from orchestration.roles import ROLES, Role
from orchestration.settings.console import OidcSettings

_CALLBACK = "/sign-in/oidc/callback"


def router_for(settings: OidcSettings) -> APIRouter:
    router = APIRouter()
    provider = OAuth().register(
        "provider",
        client_id=settings.client_id,
        client_secret=settings.client_secret.get_secret_value(),
        server_metadata_url=f"{settings.issuer}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
            "code_challenge_method": "S256",
        },
    )

    @router.get("/sign-in/oidc")
    async def go_to_provider(
        request: Request, upkeep: BeforeSignIn, destination: Annotated[Destination, Query()]
    ) -> Response:
        request.session["next"] = destination.next
        with _worded_errors():
            callback = upkeep.settings.console.link(_CALLBACK)
            answer: Response = await provider.authorize_redirect(request, callback)
        return answer

    @router.get(_CALLBACK)
    async def come_back(request: Request, upkeep: BeforeSignIn) -> Response:
        with _worded_errors():
            claims = (await provider.authorize_access_token(request)).get("userinfo", {})
        if not isinstance(name := _claim(claims, settings.name_claim), str):
            raise ForbiddenError(f"the provider's ID token has no claim {settings.name_claim}")
        subject, roles = f"{claims['iss']} {claims['sub']}", _roles(claims, settings)
        secret = await run_in_threadpool(upkeep.sign_in.with_provider, subject, name, roles)
        return enter(request, secret, Destination(next=request.session.get("next", "")))

    return router


def _roles(claims: Mapping[str, Any], settings: OidcSettings) -> list[Role]:
    given = _claim(claims, settings.roles_claim)
    values = given if isinstance(given, list) else [given]
    granted = {role for value, role in settings.roles.items() if value in values}
    return [role for role in ROLES if role in granted]


def _claim(claims: Any, path: str) -> Any:
    """A claim's own name may have dots, as in `https://example.com/roles`."""
    if not isinstance(claims, Mapping):
        return None
    outer, _, inner = path.partition(".")
    return claims[path] if path in claims else _claim(claims.get(outer), inner)


@contextmanager
def _worded_errors() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise ForbiddenError(f"signing in failed ({clean(str(error.error), 50)})") from None
    except httpx2.HTTPError as error:
        raise ServiceError(f"the provider did not answer ({describe(error)})") from None
