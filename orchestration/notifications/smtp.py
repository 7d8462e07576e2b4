"""Mail by SMTP, over verified TLS unless the server is on this machine or the URL says plain."""

import re
import smtplib
import ssl
from contextlib import suppress
from email.header import Header
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, parseaddr
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from orchestration.errors import ServiceError, UpkeepError
from orchestration.notifications.sending import (
    OutgoingMessage,
    RefusedForGoodError,
    RefusedForNowError,
    SettingsFaultError,
)
from orchestration.settings import Settings

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_ONE_ADDRESS = re.compile(r"([A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+)@([\w.-]+)")


class Smtp:
    seconds_between = 0.0

    def __init__(self, settings: Settings, url: SecretStr) -> None:
        self._url = urlsplit(url.get_secret_value())
        self._name, self._sender = parseaddr(str(settings.mail_from))
        self._timeout = settings.outbox.timeout.total_seconds()
        self._server: smtplib.SMTP | None = None

    def send(self, message: OutgoingMessage) -> None:
        recipient = _deliverable(message.recipient)
        mail = MIMEText(message.body, "plain", "utf-8")
        # Encoded as a whole, so that nothing in a company's name is read as header syntax.
        mail["Subject"] = Header(message.subject, "utf-8").encode()
        mail["From"] = formataddr((self._name, self._sender))
        mail["To"] = recipient
        mail["Date"] = formatdate(usegmt=True)
        mail["Message-ID"] = f"<{message.message_id}@{self._sender.rpartition('@')[2]}>"
        mail["Auto-Submitted"] = "auto-generated"
        server = self.connect()
        try:
            server.sendmail(self._sender, [recipient], mail.as_string())
        except OSError as error:
            self.close()
            raise _refusal(error) from None

    def connect(self) -> smtplib.SMTP:
        if self._server:
            return self._server
        try:
            self._server = self._open()
            if self._url.username:
                self._server.login(unquote(self._url.username), unquote(self._url.password or ""))
        except (OSError, UnicodeError) as error:
            self.close()
            raise _connection_fault(error) from None
        return self._server

    def close(self) -> None:
        if server := self._server:
            self._server = None
            # Mail that was accepted stays accepted, whatever the server says to QUIT.
            with suppress(OSError):
                server.quit()
            server.close()

    def _open(self) -> smtplib.SMTP:
        scheme, host = self._url.scheme, str(self._url.hostname)
        port, verified = self._url.port or _PORTS[scheme], ssl.create_default_context()
        if scheme == "smtps":
            return smtplib.SMTP_SSL(host, port, timeout=self._timeout, context=verified)
        server = self._server = smtplib.SMTP(host, port, timeout=self._timeout)
        server.ehlo()
        if scheme == "smtp" and (server.has_extn("starttls") or host not in _THIS_MACHINE):
            server.starttls(context=verified)
        return server


def _deliverable(address: str) -> str:
    with suppress(UnicodeError):
        if parts := _ONE_ADDRESS.fullmatch(parseaddr(address)[1] if "<" in address else address):
            return f"{parts[1]}@{parts[2].encode('idna').decode()}"
    raise RefusedForGoodError("the recipient is not one usable mail address")


def _refusal(error: OSError) -> UpkeepError:
    """Only codes are passed on: a server's own words tend to quote the address."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code = next(iter(error.recipients.values()))[0]
    elif isinstance(error, smtplib.SMTPResponseException):
        code = error.smtp_code
    else:
        return ServiceError(f"the mail server broke off ({type(error).__name__})")
    if code == 530 or (
        code >= 500 and isinstance(error, smtplib.SMTPSenderRefused) and code != 552
    ):
        return SettingsFaultError(
            f"the mail server refused the sender ({code}); check UPKEEP_SMTP_URL, UPKEEP_MAIL_FROM"
        )
    kind = RefusedForGoodError if code >= 500 else RefusedForNowError
    return kind(f"the mail server refused the message ({code})")


def _connection_fault(error: Exception) -> UpkeepError:
    if isinstance(error, smtplib.SMTPAuthenticationError | UnicodeError):
        return SettingsFaultError("the mail server refused the login; check UPKEEP_SMTP_URL")
    if isinstance(error, ssl.SSLError):
        return SettingsFaultError("the mail server's TLS or its certificate was not accepted")
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return SettingsFaultError("the mail server offers no STARTTLS or no login")
    return ServiceError(f"the mail server did not answer ({type(error).__name__})")
