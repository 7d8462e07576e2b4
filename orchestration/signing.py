"""The Standard Webhooks headers, for every webhook that Upkeep calls."""

import base64
import hmac
import time

from orchestration.settings import Settings
from orchestration.settings.credentials import signing_key


class Signer:
    def __init__(self, settings: Settings) -> None:
        self._keys = [signing_key(secret) for secret in settings.signing_secrets]

    def headers(self, message_id: str, body: bytes) -> dict[str, str]:
        timestamp = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "Upkeep",
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
        }
        if self._keys:
            signed = f"{message_id}.{timestamp}.".encode() + body
            headers["webhook-signature"] = " ".join(
                f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
                for key in self._keys
            )
        return headers
