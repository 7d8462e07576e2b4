"""Turns a row into a signed request, as its target's settings ask."""

import json
import math
import re
from functools import lru_cache

import aiohttp
from multidict import CIMultiDict
from pydantic import SecretStr
from yarl import URL

from orchestration.delivery.signing import Signer, own_signature
from orchestration.delivery.webhooks.addresses import UnusableUrlError
from orchestration.delivery.webhooks.model import DueDispatch
from orchestration.settings import Settings
from orchestration.settings.delivery import TargetSettings

_NO_SPACE_OR_CONTROL = re.compile(r"[!-~]+")


class RequestBuilder:
    def __init__(self, settings: Settings, target: TargetSettings) -> None:
        usual = settings.dispatch
        self.keeps_answer = target.keep_answer
        self.timeout = aiohttp.ClientTimeout(
            total=(target.timeout or usual.timeout).total_seconds(),
            connect=(target.connect_timeout or usual.connect_timeout).total_seconds(),
            ceil_threshold=math.inf,
        )
        self._url = target.url.get_secret_value() if target.url else None
        self._has_envelope = (target.body or usual.body) == "envelope"
        self._trusted = target.trusted_receivers
        self._own_headers = {name: text.get_secret_value() for name, text in target.headers.items()}
        self._own_signer = Signer(target.signing_secrets or settings.signing_secrets)
        self._usual_signer = Signer(settings.signing_secrets)
        self._form = target.signature or usual.signature
        self._usual_secret = usual.signature.secret if usual.signature else None
        self._own_secret = (self._form and self._form.secret) or self._usual_secret

    def build(self, row: DueDispatch, receiver: str) -> tuple[URL, CIMultiDict[str], bytes]:
        (url, login), body = _parsed(self._url or row.url), self._body(row)
        # Whoever can write a row chooses its URL, and must not get the target's credentials so.
        if receiver in self._trusted:
            signer, secret, own_headers = self._own_signer, self._own_secret, self._own_headers
        else:
            signer, secret, own_headers = self._usual_signer, self._usual_secret, {}
        if row.secret:
            secret = SecretStr(row.secret)
            signer = signer if self._form else Signer([secret])
        headers = CIMultiDict(signer.headers(row.id, body))
        if self._form and secret:
            headers.update(own_signature(self._form, secret, body))
        headers["Accept-Encoding"] = "identity"
        if login:
            headers["Authorization"] = login
        headers.update(own_headers)
        return url, headers, body

    def _body(self, row: DueDispatch) -> bytes:
        """The payload stays the text that PostgreSQL printed: parsing would round its numbers."""
        if (payload := row.payload) is None:
            about = {"event_type": row.event_type, "dispatch_error_id": row.id}
            payload = json.dumps(about | {"is_retry": True, "retry_attempt": row.attempts + 1})
        if self._has_envelope:
            head = {key: getattr(row, key) for key in ("event_id", "event_type", "project_id")}
            payload = f'{json.dumps(head)[:-1]}, "payload": {payload}}}'
        return payload.encode()


@lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[URL, str | None]:
    """The URL without its login, and that login as the value of a header."""
    text = text.strip()
    try:
        url = URL(text)
        # Normalising the escapes of a URL that is valid as it stands would break its signature.
        path = URL(text, encoded=bool(_NO_SPACE_OR_CONTROL.fullmatch(text))).raw_path_qs
        login = aiohttp.encode_basic_auth(url.user or "", url.password or "")
        return URL(
            f"{url.origin()}{path}", encoded=True
        ), login if url.user or url.password else None
    except ValueError:
        raise UnusableUrlError("the URL is malformed") from None
