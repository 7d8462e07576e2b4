"""One HTTP/1.1 connection to a receiver. `docs/architecture.md` says why this is not httpx."""

import asyncio
import time
from dataclasses import dataclass
from typing import cast

import httptools

_MOST_ANSWER_BYTES = 64_000
# A body is only read so that the connection can be used again.
_MOST_SECONDS_FOR_BODY = 1

_TIMED_OUT = "no answer within the timeout"
_CLOSED = "the connection was closed before an answer"


class NoAnswerError(Exception):
    """Says why in words that quote neither the URL nor the receiver."""


@dataclass(slots=True)
class Answer:
    status: int
    retry_after: str | None


class Connection(asyncio.Protocol):
    """Whatever is irregular closes it, so that no answer can be taken for the next request's."""

    def __init__(self) -> None:
        self.idle_since = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        # A sloppy answer still means that the receiver has the request.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True
        )
        self._waiter: asyncio.Future[Answer] | None = None
        self._expect_answer()

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    async def exchange(self, request: bytes, seconds: float) -> Answer:
        """Send the request, once. When an answer's headers are in, nothing is an error any more."""
        if not self.is_open:
            raise NoAnswerError(_CLOSED)
        self._expect_answer()
        self._waiter = self._loop.create_future()
        self._timer = self._loop.call_later(seconds, self._give_up, _TIMED_OUT)
        self._transport.write(request)
        try:
            return await self._waiter
        finally:
            self._timer.cancel()
            # A receiver may answer before it has read all of the request.
            if not self._keeps_alive or self._transport.get_write_buffer_size():
                self.close()
            self.idle_since = time.monotonic()

    def close(self) -> None:
        self._transport.abort()

    def _expect_answer(self) -> None:
        self._answer: Answer | None = None
        self._retry_after: str | None = None
        self._is_complete = self._keeps_alive = False
        self._bytes_left = _MOST_ANSWER_BYTES

    def _give_up(self, reason: str) -> None:
        self.close()
        if self._waiter and not self._waiter.done():
            if self._answer:
                self._waiter.set_result(self._answer)
            else:
                self._waiter.set_exception(NoAnswerError(reason))

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._give_up(_CLOSED)

    def data_received(self, data: bytes) -> None:
        if not self._waiter or self._waiter.done():
            return self.close()
        had_headers = self._answer is not None
        try:
            self._parser.feed_data(data[: self._bytes_left])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._give_up("the answer was not valid HTTP")
        self._bytes_left -= len(data)
        if self._bytes_left <= 0:
            self._give_up("the answer's headers were too long")
        elif self._answer and self._is_complete:
            self._waiter.set_result(self._answer)
        elif self._answer and not had_headers:
            self._timer.cancel()
            self._timer = self._loop.call_later(_MOST_SECONDS_FOR_BODY, self._give_up, _TIMED_OUT)
        return None

    # Called by the parser.

    def on_message_begin(self) -> None:
        if self._answer:
            raise httptools.HttpParserError("a second answer")

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # 1xx precedes the real answer
            self._answer = Answer(status, self._retry_after)

    def on_message_complete(self) -> None:
        if self._answer:
            self._is_complete, self._keeps_alive = True, self._parser.should_keep_alive()
