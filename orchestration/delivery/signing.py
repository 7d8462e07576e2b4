"""Signs webhooks: as Standard Webhooks does, and in an application's own form."""

import base64
import hmac
import re
import time
from collections.abc import Sequence

from pydantic import SecretStr

from orchestration.settings.credentials import signing_key
from orchestration.settings.delivery import SignatureSettings

# A dot separates the parts of what is signed. % is escaped so that no two ids become one.
_UNFIT_FOR_AN_ID = re.compile(r"[^!-~]|[%.]")


class Signer:
    def __init__(self, secrets: Sequence[SecretStr]) -> None:
        keys = map(signing_key, secrets)
        self._keyed = [hmac.new(key, digestmod="sha256") for key in keys]

    def headers(self, message_id: str, body: bytes) -> dict[str, str]:
        message_id = _UNFIT_FOR_AN_ID.sub(_escaped, message_id)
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


def own_signature(form: SignatureSettings, secret: SecretStr, body: bytes) -> dict[str, str]:
    """As headers. In these forms the key is the secret's text, and not what that may encode."""
    timestamp = str(int(time.time()))
    signed = form.signs.replace("{timestamp}", timestamp).encode().replace(b"{body}", body)
    digest = hmac.digest(secret.get_secret_value().encode(), signed, form.digest)
    text = digest.hex() if form.encoding == "hex" else base64.b64encode(digest).decode()
    headers = {form.header: form.prefix.replace("{timestamp}", timestamp) + text}
    return headers | ({form.timestamp_header: timestamp} if form.timestamp_header else {})


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode())


def _sign(keyed: hmac.HMAC, content: bytes) -> str:
    signature = keyed.copy()
    signature.update(content)
    return f"v1,{base64.b64encode(signature.digest()).decode()}"
