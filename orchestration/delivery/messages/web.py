"""Telegram, Slack, and the ticket and customer webhooks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import httpx
from pydantic import SecretStr

from orchestration.common import backoff
from orchestration.common.errors import ServiceError
from orchestration.common.http import Answer, Caller
from orchestration.delivery.messages.sending import ChannelSender, OutgoingMessage
from orchestration.delivery.pauses import Fault, FaultError, fault_of_status
from orchestration.delivery.signing import Signer
from orchestration.settings import Settings

_TELEGRAM_LIMIT = 4096
# Telegram answers 400 both for a bad text and for a chat that takes none. Its words tell which.
_ABOUT_THE_TEXT = ("too long", "text is empty", "text must be")
_ABOUT_THE_CHAT = {
    "chat not found": "it does not know the chat; check UPKEEP_TELEGRAM_CHAT_ID",
    "topic_": "the topic is closed or deleted; check outbox.telegram_topic_id",
    "thread not found": "it does not know the topic; check outbox.telegram_topic_id",
    "rights": "the bot has no right to write in the chat",
    "forbidden": "the bot has no right to write in the chat",
    "chat_restricted": "the bot has no right to write in the chat",
}


class Telegram:
    def __init__(self, settings: Settings, token: SecretStr) -> None:
        self._caller = Caller("Telegram", settings.outbox.timeout)
        self._url = f"{settings.telegram_api_url}/bot{token.get_secret_value()}"
        self._chat = str(settings.telegram_chat_id)
        topic = settings.outbox.telegram_topic_id
        # A link to the topic General ends in 1, but Telegram knows it only by the lack of an id.
        self._topic = {"message_thread_id": topic} if topic and topic != 1 else {}
        # A group, whose id is negative, takes 20 messages a minute.
        self.seconds_between = 3.0 if self._chat.startswith("-") else 1.0

    def send(self, message: OutgoingMessage) -> None:
        # Telegram counts in UTF-16 units.
        text = message.body.encode("utf-16-le")[: 2 * _TELEGRAM_LIMIT].decode("utf-16-le", "ignore")
        content = {"text": text, "link_preview_options": {"is_disabled": True}, **self._topic}
        self._call("POST", "sendMessage", json={"chat_id": self._chat, **content})

    def find_chat(self) -> None:
        self._call("GET", "getChat", params={"chat_id": self._chat})

    def close(self) -> None:
        self._caller.close()

    def _call(self, method: str, action: str, **request: Any) -> None:
        answer = self._caller.call(method, f"{self._url}/{action}", **request)
        if not answer.ok:
            raise FaultError(_telegrams_fault(answer))


class Slack:
    seconds_between = 1.0

    def __init__(self, settings: Settings, url: SecretStr) -> None:
        self._caller = Caller("Slack", settings.outbox.timeout)
        self._url = url.get_secret_value()

    def send(self, message: OutgoingMessage) -> None:
        text = message.body.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        answer = self._caller.call("POST", self._url, json={"text": text, "mrkdwn": False})
        if answer.status == 400 and answer.body.strip() in (b"invalid_payload", b"no_text"):
            raise FaultError(Fault("item", str(answer), is_final=True))
        if not answer.ok:
            raise FaultError(_fault_of(answer, about_the_url=(400, 404, 410)))

    def close(self) -> None:
        self._caller.close()


# By the names in `Settings.alert_secrets`.
ALERT_SENDERS: dict[str, Callable[[Settings, SecretStr], ChannelSender]] = {
    "telegram": Telegram,
    "slack": Slack,
}


class Webhook:
    seconds_between = 0.0

    def __init__(self, settings: Settings, url: SecretStr, name: str) -> None:
        self._caller = Caller(f"The {name} webhook", settings.outbox.timeout)
        self._url = url.get_secret_value()
        self._signer = Signer(settings.signing_secrets)

    def send(self, message: OutgoingMessage) -> None:
        post_signed(self._caller, self._url, self._signer, message, {})

    def close(self) -> None:
        self._caller.close()


def post_signed(
    caller: Caller, url: str, signer: Signer, message: OutgoingMessage, more: dict[str, str]
) -> Answer:
    body = message.body.encode()
    headers = httpx.Headers(signer.headers(message.message_id, body))
    headers.update(more)
    if not (answer := caller.call("POST", url, content=body, headers=headers)).ok:
        raise FaultError(_fault_of(answer, about_the_url=(404, 410)))
    return answer


def _fault_of(answer: Answer, about_the_url: tuple[int, ...]) -> Fault:
    """A channel has one URL, so an answer about the URL holds for all of the channel's messages."""
    fault = fault_of_status(answer.status, str(answer), backoff.asked_for(answer.headers))
    if fault.needs_a_person or answer.status in about_the_url:
        return Fault("likely_path", f"{answer}; check its URL or token", needs_a_person=True)
    return replace(fault, is_final=answer.status in (413, 422))


def _telegrams_fault(answer: Answer) -> Fault:
    description, parameters = "", {}
    with suppress(ServiceError, LookupError, TypeError, ValueError):
        parameters = dict(answer.json()["parameters"])
    with suppress(ServiceError, LookupError, TypeError):
        description = str(answer.json()["description"]).lower()
    if wait := backoff.retry_after(str(parameters.get("retry_after")), datetime.now(UTC)):
        return Fault("path", str(answer), wait)
    if isinstance(chat := parameters.get("migrate_to_chat_id"), int):
        cause = f"{answer}: the group has a new id; set UPKEEP_TELEGRAM_CHAT_ID={chat}"
        return Fault("path", cause, needs_a_person=True)
    if any(words in description for words in _ABOUT_THE_TEXT):
        return Fault("item", str(answer), is_final=True)
    for words, meaning in _ABOUT_THE_CHAT.items():
        if words in description:
            return Fault("path", f"{answer}: {meaning}", needs_a_person=True)
    return _fault_of(answer, about_the_url=(400, 404))
