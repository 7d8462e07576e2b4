"""Turns a dispatch into a signed request, and its answer into a result."""

import base64
import re
import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from yarl import URL

from orchestration import backoff
from orchestration.dispatch.connection import Answer, NoAnswerError
from orchestration.dispatch.model import Dispatch, Result
from orchestration.dispatch.pool import Pool, UnusableUrlError
from orchestration.redaction import describe_status
from orchestration.settings import Settings
from orchestration.settings.delivery import TargetSettings
from orchestration.signing import Signer

_NO_SPACE_OR_CONTROL = re.compile(r"[!-~]+")


class _Seconds(NamedTuple):
    total: float
    to_connect: float


class Sender:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.dispatch
        self._signer = Signer(settings)
        self._usual_timeouts = self._timeouts_of(TargetSettings())
        self._timeouts = {name: self._timeouts_of(t) for name, t in self._settings.targets.items()}
        self._pool = Pool(self._settings.max_receivers)

    def close(self) -> None:
        self._pool.close()

    async def send(self, dispatch: Dispatch, body: bytes) -> Result:
        result, started = Result(dispatch, seconds=0), time.monotonic()
        try:
            answer = await self._post(dispatch, body, started)
        except NoAnswerError as error:
            result.error, result.unusable = str(error), isinstance(error, UnusableUrlError)
        except Exception as error:  # whatever one URL provokes must not reach the other rows
            result.error = f"the request failed ({type(error).__name__})"
        else:
            result.status = answer.status
            if not 200 <= answer.status < 300:
                result.error = describe_status(answer.status)
                result.retry_after = backoff.retry_after(answer.retry_after, datetime.now(UTC))
        result.seconds = time.monotonic() - started
        return result

    async def _post(self, dispatch: Dispatch, body: bytes, started: float) -> Answer:
        row, receiver = dispatch.row, dispatch.receiver
        seconds = self._timeouts.get(row.target, self._usual_timeouts)
        head = _first_lines(row.url)
        for name, value in self._signer.headers(row.id, body).items():
            head += f"{name}: {value}\r\n"
        request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
        connection = self._pool.take_idle(receiver) or await self._pool.dial(receiver, min(seconds))
        answer = await connection.exchange(request, started + seconds.total - time.monotonic())
        self._pool.put_back(receiver, connection)
        return answer

    def _timeouts_of(self, target: TargetSettings) -> _Seconds:
        return _Seconds(
            (target.timeout or self._settings.timeout).total_seconds(),
            (target.connect_timeout or self._settings.connect_timeout).total_seconds(),
        )


@lru_cache(maxsize=1024)
def _first_lines(url: str) -> str:
    """The request line, and the headers that depend on the URL alone."""
    url = url.strip()
    try:
        parsed = URL(url)
        # Normalising the escapes of a URL that is valid as it stands would break its signature.
        path = URL(url, encoded=bool(_NO_SPACE_OR_CONTROL.fullmatch(url))).raw_path_qs
    except ValueError:
        raise UnusableUrlError("the URL is malformed") from None
    host = str(parsed.host_port_subcomponent)
    if not _NO_SPACE_OR_CONTROL.fullmatch(host + path):
        raise UnusableUrlError("the URL is malformed")
    lines = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nAccept: */*\r\n"
    if parsed.user or parsed.password:
        login = base64.b64encode(f"{parsed.user or ''}:{parsed.password or ''}".encode())
        lines += f"Authorization: Basic {login.decode()}\r\n"
    return lines
