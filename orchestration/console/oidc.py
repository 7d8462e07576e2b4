"""Signing in through an OpenID Connect provider.

Authlib checks the state, the nonce and the signature, and that userinfo has the ID token's `sub`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Annotated

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from joserfc.errors import JoseError

from orchestration.accounts.provider import Identity, NoNameError
from orchestration.common.errors import ForbiddenError, ServiceError
from orchestration.common.redaction import clean, describe, describe_status
from orchestration.console.claims import ADDRESS, ProviderClaims
from orchestration.console.dependencies import BeforeSignIn
from orchestration.console.pages.sign_in import NextPage, enter
from orchestration.core import Upkeep
from orchestration.settings.console import OidcSettings

_CALLBACK = "/sign-in/oidc/callback"


def router_for(settings: OidcSettings) -> APIRouter:
    router = APIRouter()
    provider = OAuth().register(
        "provider",
        client_id=settings.client_id,
        client_secret=settings.client_secret.get_secret_value(),
        server_metadata_url=f"{settings.issuer}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256"},
    )

    async def send_to_provider(request: Request, upkeep: Upkeep, *more_scopes: str) -> Response:
        scopes = dict.fromkeys(["openid", *settings.scopes, *more_scopes])
        request.session["asked_for_address"] = ADDRESS in scopes
        callback = upkeep.settings.console.link(_CALLBACK)
        with _worded_errors():
            answer: Response = await provider.authorize_redirect(
                request, callback, scope=" ".join(scopes)
            )
        return answer

    async def who_came_back(request: Request) -> tuple[Identity, ProviderClaims]:
        with _worded_errors():
            token = await provider.authorize_access_token(request)
            if not (id_token := token.get("userinfo")):  # Authlib's name for its claims
                raise ForbiddenError("the provider sent no ID token")
            claims = ProviderClaims(settings, [id_token])
            # Okta, for one, leaves the groups out of an ID token that comes with an access token.
            if not claims.are_complete and provider.server_metadata.get("userinfo_endpoint"):
                claims = ProviderClaims(settings, [id_token, await provider.userinfo(token=token)])
        return Identity(id_token["iss"], str(id_token["sub"])), claims

    @router.get("/sign-in/oidc")
    async def go_to_provider(
        request: Request, upkeep: BeforeSignIn, destination: Annotated[NextPage, Query()]
    ) -> Response:
        request.session["next"] = destination.next
        more_scopes = [ADDRESS] if settings.roles_claim == ADDRESS else []
        return await send_to_provider(request, upkeep, *more_scopes)

    @router.get(_CALLBACK)
    async def come_back(request: Request, upkeep: BeforeSignIn) -> Response:
        identity, claims = await who_came_back(request)
        try:
            secret = await run_in_threadpool(
                upkeep.server.sign_in.with_provider, identity, claims.name(), claims.roles()
            )
        except NoNameError:
            # Not from the start, since a provider may refuse a scope that the client was not given.
            if claims.address_can_be_name and not request.session.get("asked_for_address"):
                return await send_to_provider(request, upkeep, ADDRESS)
            raise ForbiddenError(claims.why_no_name()) from None
        return enter(request, secret, NextPage(next=request.session.get("next", "")))

    return router


@contextmanager
def _worded_errors() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise ForbiddenError(f"signing in failed ({clean(str(error.error), 50)})") from None
    except httpx2.HTTPStatusError as error:
        status = describe_status(error.response.status_code)
        raise ServiceError(f"the provider answered with {status}") from None
    except (httpx2.HTTPError, JSONDecodeError) as error:
        raise ServiceError(f"the provider did not answer ({describe(error)})") from None
