"""What the browser is told about every answer."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestration.settings.console import CONSOLE_PATH

NOTHING_ALLOWED = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'"
SECURITY_HEADERS = {
    # Pico draws its ticks and arrows with data: images.
    "Content-Security-Policy": f"{NOTHING_ALLOWED}; script-src 'self'; style-src 'self';"
    " img-src 'self' data:; connect-src 'self'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def with_security_headers(app: ASGIApp) -> ASGIApp:
    async def secured(scope: Scope, receive: Receive, send: Send) -> None:
        is_static = scope["path"].startswith(f"{CONSOLE_PATH}/static/")
        wanted = SECURITY_HEADERS | ({"Cache-Control": "no-cache"} if is_static else {})

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in wanted.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return secured
