"""Telegram, Slack, and the ticket and customer webhooks."""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic import SecretStr

from orchestration import backoff
from orchestration.errors import ServiceError
from orchestration.http import Answer, Caller
from orchestration.notifications.sending import (
    OutgoingMessage,
    RefusedForGoodError,
    RefusedForNowError,
    SettingsFaultError,
    ThrottledError,
)
from orchestration.settings import Settings
from orchestration.signing import Signer

_TELEGRAM_LIMIT = 4096


class Telegram:
    def __init__(self, settings: Settings, token: SecretStr) -> None:
        self._caller = Caller("Telegram", settings.outbox.timeout)
        self._url = f"{settings.telegram_api_url}/bot{token.get_secret_value()}"
        self._chat = str(settings.telegram_chat_id)
        # A group, whose id is negative, takes 20 messages a minute.
        self.seconds_between = 3.0 if self._chat.startswith("-") else 1.0

    def send(self, message: OutgoingMessage) -> None:
        # Telegram counts in UTF-16 units.
        text = message.body.encode("utf-16-le")[: 2 * _TELEGRAM_LIMIT].decode("utf-16-le", "ignore")
        content = {
            "chat_id": self._chat,
            "text": text,
            "link_preview_options": {"is_disabled": True},
        }
        answer = self._caller.call("POST", f"{self._url}/sendMessage", json=content)
        if answer.status == 400 and b"chat" in answer.body:
            raise SettingsFaultError(
                "Telegram does not know the chat; check UPKEEP_TELEGRAM_CHAT_ID"
            )
        asked = None
        with suppress(ServiceError, LookupError, TypeError):
            asked = str(answer.json()["parameters"]["retry_after"])
        _judge(answer, settings_fault=(401, 403, 404), final=(400,), retry_after=asked)

    def find_chat(self) -> None:
        self._caller.call(
            "GET", f"{self._url}/getChat", params={"chat_id": self._chat}
        ).require_ok()

    def close(self) -> None:
        self._caller.close()


class Slack:
    seconds_between = 1.0

    def __init__(self, settings: Settings, url: SecretStr) -> None:
        self._caller = Caller("Slack", settings.outbox.timeout)
        self._url = url.get_secret_value()

    def send(self, message: OutgoingMessage) -> None:
        text = message.body.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        answer = self._caller.call("POST", self._url, json={"text": text, "mrkdwn": False})
        _judge(answer, settings_fault=(401, 403, 404, 410), final=(400,))

    def close(self) -> None:
        self._caller.close()


class Webhook:
    seconds_between = 0.0

    def __init__(self, settings: Settings, url: SecretStr, name: str) -> None:
        self._caller = Caller(f"The {name} webhook", settings.outbox.timeout)
        self._url = url.get_secret_value()
        self._signer = Signer(settings.signing_secrets)

    def send(self, message: OutgoingMessage) -> None:
        body = message.body.encode()
        headers = self._signer.headers(message.message_id, body)
        answer = self._caller.call("POST", self._url, content=body, headers=headers)
        _judge(answer, settings_fault=(401, 403), final=(400, 410, 422))

    def close(self) -> None:
        self._caller.close()


def _judge(
    answer: Answer,
    settings_fault: tuple[int, ...],
    final: tuple[int, ...],
    retry_after: str | None = None,
) -> None:
    if answer.status == 429:
        asked = retry_after or answer.headers.get("Retry-After")
        raise ThrottledError(str(answer), backoff.retry_after(asked, datetime.now(UTC)))
    if answer.status in settings_fault:
        raise SettingsFaultError(f"{answer}; check its URL or token")
    if answer.status in final:
        raise RefusedForGoodError(str(answer))
    if not answer.ok:
        raise RefusedForNowError(str(answer))
