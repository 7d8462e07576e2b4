"""Sends one dispatch, and turns the answer into a result."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import aiohttp

from orchestration.common import backoff
from orchestration.common.redaction import describe_status
from orchestration.delivery.pauses import Fault, fault_of_status
from orchestration.delivery.webhooks.addresses import UnusableUrlError
from orchestration.delivery.webhooks.connections import (
    CLOSED,
    MOST_ANSWER_BYTES,
    Connections,
    fault_of_error,
)
from orchestration.delivery.webhooks.model import Dispatch, DueDispatch, SendResult
from orchestration.delivery.webhooks.requests import RequestBuilder
from orchestration.settings import Settings
from orchestration.settings.delivery import TargetSettings

_MOST_SECONDS_FOR_BODY = 1
_KEPT_ANSWER_BYTES = 2000


class Sender:
    def __init__(self, settings: Settings) -> None:
        targets = settings.dispatch.targets
        self._usual_builder = RequestBuilder(settings, TargetSettings())
        self._builders = {name: RequestBuilder(settings, own) for name, own in targets.items()}
        self._connections = Connections(settings.dispatch)

    async def aclose(self) -> None:
        await self._connections.aclose()

    async def send(self, dispatch: Dispatch, row: DueDispatch) -> SendResult:
        """`row` has its payload, which that of a waiting dispatch may lack."""
        result = SendResult(dispatch, time.monotonic())
        builder = self._builders.get(row.target, self._usual_builder)
        try:
            url, headers, body = builder.build(row, dispatch.receiver)
            post = partial(
                self._connections.post, dispatch.receiver, url, headers=headers, data=body
            )
            try:
                response = await post(fresh=False, timeout=builder.timeout)
            except aiohttp.ClientConnectionError as error:
                if fault_of_error(error) is not CLOSED:
                    raise
                # Servers close idle connections, and proxies do when they reload.
                result.was_repeated = True
                response = await post(fresh=True, timeout=builder.timeout)
            async with response:
                await _read(response, result, builder.keeps_answer)
        except (UnusableUrlError, aiohttp.InvalidURL) as error:
            why = str(error) if isinstance(error, UnusableUrlError) else "the URL is malformed"
            result.fault, result.unusable = Fault("item", why), True
        except Exception as error:  # whatever one URL provokes must not reach the other rows
            result.fault = fault_of_error(error)
        result.seconds = time.monotonic() - result.started
        return result


async def _read(response: aiohttp.ClientResponse, result: SendResult, keep_answer: bool) -> None:
    result.status = status = response.status
    if not 200 <= status < 300:
        wait = backoff.asked_for(response.headers)
        result.fault = fault_of_status(status, describe_status(status), wait)
    if keep_answer and result.fault:
        start = (await _body(response))[:_KEPT_ANSWER_BYTES]
        result.answer = start.decode(errors="replace").replace("\0", "\ufffd")
    elif not response.content.is_eof():
        await _body(response)  # so that the connection can be used again


async def _body(response: aiohttp.ClientResponse) -> bytes:
    """As much as comes in time. The status stands, whatever becomes of the body."""
    body = b""
    with suppress(Exception):
        async with asyncio.timeout(_MOST_SECONDS_FOR_BODY):
            while len(body) < MOST_ANSWER_BYTES and (more := await response.content.readany()):
                body += more
    return body
