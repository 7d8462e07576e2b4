"""Mail by SMTP, over verified TLS unless the server is on this machine or the URL says plain."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from urllib.parse import unquote, urlsplit

import aiosmtplib
from anyio.from_thread import start_blocking_portal
from pydantic import SecretStr

from orchestration.common.tls import system_trust
from orchestration.delivery.messages.mail_format import Address, write_mail
from orchestration.delivery.messages.sending import OutgoingMessage
from orchestration.delivery.messages.smtp_replies import Stage, fault_of_reply
from orchestration.delivery.pauses import Fault, FaultError
from orchestration.delivery.pauses.faults import Blame
from orchestration.settings import Settings

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_SECONDS_TO_QUIT = 1
_NO_RECIPIENT = Fault("item", "the recipient is not one usable mail address", is_final=True)
_NO_SENDER = Fault("path", "UPKEEP_MAIL_FROM is not an address to send from", needs_a_person=True)
_NO_UTF8 = Fault("item", "the address needs SMTPUTF8, which the mail server lacks", is_final=True)


class Smtp:
    """Only an async client can be given a total deadline, and the outbox's lease counts on it."""

    seconds_between = 0.0

    def __init__(self, settings: Settings, url: SecretStr) -> None:
        self._url = urlsplit(url.get_secret_value())
        self._sender = Address.parse(str(settings.mail_from))
        self._seconds = settings.outbox.timeout.total_seconds()
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.call, self._quit)
        self._server: aiosmtplib.SMTP | None = None
        self._stage: Stage = "connection"

    def send(self, message: OutgoingMessage) -> None:
        self._portal.call(self._in_time, partial(self._send, message))

    def connect(self) -> None:
        self._portal.call(self._in_time, self._connect)

    def close(self) -> None:
        self._stack.close()

    async def _in_time(self, work: Callable[[], Awaitable[object]]) -> None:
        try:
            async with asyncio.timeout(self._seconds):
                await work()
        except (aiosmtplib.SMTPException, OSError, ValueError) as error:
            await self._quit()
            raise FaultError(_fault_of(error, self._stage)) from None

    async def _send(self, message: OutgoingMessage) -> None:
        if not (recipient := Address.parse(message.recipient)):
            raise FaultError(_NO_RECIPIENT)
        server, sender = await self._connect()
        mail = write_mail(message, sender, recipient)
        options = [f"SIZE={len(mail)}"] if server.supports_extension("size") else []
        if not (sender.mailbox + recipient.mailbox).isascii():
            if not server.supports_extension("smtputf8"):
                raise FaultError(_NO_UTF8 if sender.mailbox.isascii() else _NO_SENDER)
            options.append("SMTPUTF8")
        self._stage = "sender"
        await server.mail(sender.mailbox, options=options, encoding="utf-8")
        self._stage = "recipient"
        await server.rcpt(recipient.mailbox, encoding="utf-8")
        self._stage = "message"
        await server.data(mail)

    async def _connect(self) -> tuple[aiosmtplib.SMTP, Address]:
        if not self._sender:
            raise FaultError(_NO_SENDER)
        if self._server and self._server.is_connected:
            return self._server, self._sender
        url, self._stage = self._url, "connection"
        # None: with STARTTLS if the server offers it.
        start_tls = url.scheme == "smtp" and (None if url.hostname in _THIS_MACHINE else True)
        self._server = server = aiosmtplib.SMTP(
            hostname=url.hostname,
            port=url.port or _PORTS[url.scheme],
            use_tls=url.scheme == "smtps",
            start_tls=start_tls,
            tls_context=system_trust("smtp"),
            timeout=None,
        )
        await server.connect()
        if server.is_ehlo_or_helo_needed:
            try:
                await server.ehlo()
            except aiosmtplib.SMTPHeloError:
                await server.helo()
        if url.username:
            self._stage = "login"
            await server.login(unquote(url.username), unquote(url.password or ""))
        return server, self._sender

    async def _quit(self) -> None:
        if server := self._server:
            self._server = None
            # Mail that was accepted stays accepted, whatever the server says to QUIT.
            with suppress(aiosmtplib.SMTPException, OSError):
                async with asyncio.timeout(_SECONDS_TO_QUIT):
                    await server.quit()
            server.close()


def _fault_of(error: Exception, stage: Stage) -> Fault:
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return fault_of_reply(stage, error.code, error.message)
    if isinstance(error, ssl.SSLError) or isinstance(error.__cause__, ssl.SSLError):
        cause = "the mail server's TLS or its certificate was not accepted"
        return Fault("path", cause, needs_a_person=True)
    if isinstance(error, OSError):
        how = (
            "did not answer in time" if isinstance(error, TimeoutError) else "could not be reached"
        )
        # Once the message is on its way, it may have arrived.
        blame: Blame = "unclear" if stage in ("recipient", "message") else "path"
        return Fault(blame, f"the mail server {how}")
    return Fault("path", "the mail server offers no STARTTLS or no login", needs_a_person=True)
