"""The Standard Webhooks headers, for every webhook that Upkeep calls."""

import base64
import hmac
import re
import time
from urllib.parse import quote

from orchestration.settings import Settings
from orchestration.settings.credentials import signing_key

_UNFIT_FOR_A_HEADER = re.compile(r"[^!-$&-~]+")  # and %, so that no two ids become one


class Signer:
    def __init__(self, settings: Settings) -> None:
        keys = map(signing_key, settings.signing_secrets)
        self._keyed = [hmac.new(key, digestmod="sha256") for key in keys]

    def headers(self, message_id: str, body: bytes) -> dict[str, str]:
        message_id = _UNFIT_FOR_A_HEADER.sub(lambda found: quote(found[0]), message_id)
        timestamp = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "Upkeep",
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
        }
        if self._keyed:
            signed = f"{message_id}.{timestamp}.".encode() + body
            headers["webhook-signature"] = " ".join([_sign(key, signed) for key in self._keyed])
        return headers


def _sign(keyed: hmac.HMAC, content: bytes) -> str:
    signature = keyed.copy()
    signature.update(content)
    return f"v1,{base64.b64encode(signature.digest()).decode()}"
