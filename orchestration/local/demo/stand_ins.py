"""Receivers, a workflow engine and a mailbox. What they get is kept in memory only."""

import asyncio
import email
import email.policy
import json
from collections import Counter, deque
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx
import jinja2
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

_PAGE = jinja2.Template(
    Path(__file__).with_name("mailbox.html").read_text("utf-8"), autoescape=True
)


class Mailbox:
    def __init__(self) -> None:
        self.messages: deque[dict[str, object]] = deque(maxlen=500)

    def add(self, to: str, subject: str, body: str) -> None:
        self.messages.appendleft(
            {"at": datetime.now(UTC), "to": to, "subject": subject, "body": body}
        )

    async def handle_DATA(self, server: object, session: object, envelope: Any) -> str:  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.add(mail["To"], mail["Subject"], mail.get_content())
        return "250 OK"


def demo_app(mailbox: Mailbox, api: str, token: str) -> Starlette:
    requests: Counter[str] = Counter()

    async def receive(request: Request) -> Response:
        kind = request.path_params["kind"]
        requests[kind] += 1
        is_down = kind == "dead" or (kind == "flaky" and requests[kind] % 3 == 0)
        return Response(status_code=503 if is_down else 204)

    async def inbox(request: Request) -> Response:
        kind, content = request.path_params["kind"], await request.json()
        subject, _, body = content.get("text", f"{kind}\n{json.dumps(content)}").partition("\n")
        mailbox.add(f"{kind} webhook", subject, body)
        return Response("ok")

    async def start_workflow(request: Request) -> Response:
        return Response(background=BackgroundTask(_fulfil, await request.json(), api, token))

    async def show(request: Request) -> Response:
        return HTMLResponse(_PAGE.render(messages=list(mailbox.messages), requests=requests))

    return Starlette(
        routes=[
            Route("/", show),
            Route("/hooks/{kind}", receive, methods=["POST"]),
            Route("/inbox/{kind}", inbox, methods=["POST"]),
            Route("/workflows", start_workflow, methods=["POST"]),
        ]
    )


async def _fulfil(start: dict[str, Any], api: str, token: str) -> None:
    """A workflow that fails as long as its order has a discontinued item."""
    await asyncio.sleep(1)
    order = start["order"]
    url = f"{api}/reprocessing/orders/{order['orderId']}"
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {token}"}, trust_env=False
    ) as http:
        if "DISCONTINUED" in json.dumps(order):
            failure = {"workflowId": start["workflowId"], "failureStatus": "out_of_stock"}
            await http.post(f"{url}/failure", json=failure)
        else:
            await http.post(f"{url}/completion")
