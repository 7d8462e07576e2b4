"""Keeps the cookies of other applications away from the console."""

from starlette.datastructures import MutableHeaders
from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Receive, Scope, Send

CSRF_COOKIE, SESSION_COOKIE = "upkeep_csrf", "upkeep_session"


def with_own_cookies_only(app: ASGIApp) -> ASGIApp:
    """asgi-csrf reads no cookie at all if one has a space or JSON in it, which browsers allow."""

    async def filtered(scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope)
        # Of two cookies with one name, a browser sends ours first, and the parser keeps the last.
        cookies = ";".join(headers.getlist("Cookie")).split(";")
        if given := cookie_parser(";".join(reversed(cookies))):
            own = [name for name in (CSRF_COOKIE, SESSION_COOKIE) if name in given]
            headers["Cookie"] = "; ".join(f"{name}={given[name]}" for name in own)
        await app(scope, receive, send)

    return filtered
