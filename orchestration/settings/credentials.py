"""URLs and secrets in the settings. No error about one repeats its value."""

import base64
import re
from typing import Annotated
from urllib.parse import quote, unquote, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict
from pydantic import AfterValidator, BeforeValidator, SecretStr

from orchestration.settings.files import environment
from orchestration.settings.values import Text, strip_quotes

# Upkeep sets these itself, and another value would break the request or its signature.
_OWN_HEADERS = (
    "connection",
    "content-length",
    "expect",
    "host",
    "proxy-authorization",
    "transfer-encoding",
    "upgrade",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
)


def _from_variable(given: object) -> object:
    """`{ env = "NAME" }` stands for the value of that variable, which may be in `.env`."""
    if not isinstance(given, dict):
        return given
    name = given.get("env")
    if set(given) != {"env"} or not isinstance(name, str):
        raise ValueError('write a secret as { env = "NAME" }')
    if value := environment().get(name):
        return value
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError(f"the variable {name} is not set")
    # The name is not shown, since somebody may have pasted the secret in its place.
    raise ValueError("`env` names a variable that is not set")


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError("a header's name may have only letters, digits and -, as in X-Api-Key")
        if not re.fullmatch(r"[\t -~]*", value.get_secret_value()):
            raise ValueError(f"the value of {name} must be one line of printable ASCII")
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("two names differ only in case, and so are the same header")
    return headers


def _webhook_headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name in headers:
        if name.lower() in _OWN_HEADERS:
            raise ValueError(f"Upkeep sets the header {name} itself; remove it")
    return headers


def _header_name(name: str) -> str:
    _webhook_headers(_headers({name: SecretStr("")}))
    return name


def _escape_password(url: str) -> str:
    """Percent-encode a password that was pasted as it is. One that is valid as written stays."""
    match = re.fullmatch(r"(\w+://[^:/]*:)(.*)(@[^@/?]*(?:[/?].*)?)", url)
    if not match or re.fullmatch(r"\d+/[^/]*\?.*=.*", match[2]):
        return url
    start, password, rest = match.groups()
    encoded = re.fullmatch(r"(?:[^@%]|%(?!00)[0-9A-Fa-f]{2})*", password)
    if encoded and "\ufffd" not in unquote(password):
        password = unquote(password)
    return start + quote(password, safe="") + rest


def _database_url(secret: SecretStr) -> SecretStr:
    url, found = re.subn(r"^postgres(ql)?(\+\w+)?://", "postgresql://", secret.get_secret_value())
    url = _escape_password(url)
    try:
        if found and conninfo_to_dict(url):
            return SecretStr(url)
    except psycopg.Error:
        pass
    raise ValueError("write it as postgresql://user:password@host:5432/database")


def _require_url(url: str, *schemes: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError(f"must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")


def _smtp_url(secret: SecretStr) -> SecretStr:
    url = _escape_password(secret.get_secret_value())
    return SecretStr(_require_url(url, "smtp", "smtps", "smtp+plain"))


def _secret_http_url(secret: SecretStr) -> SecretStr:
    _require_url(secret.get_secret_value(), "http", "https")
    return secret


def is_signing_secret(secret: SecretStr) -> bool:
    """Whether it has the form that Standard Webhooks asks for."""
    try:
        return len(signing_key(secret)) >= 16
    except ValueError:
        return False


def _signing_secret(secret: SecretStr) -> SecretStr:
    if is_signing_secret(secret):
        return secret
    raise ValueError("write whsec_ and then the output of `openssl rand -base64 32`")


def signing_key(secret: SecretStr) -> bytes:
    encoded = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _long_secret(secret: SecretStr) -> SecretStr:
    if len(secret.get_secret_value()) < 16:
        raise ValueError("needs at least 16 characters; try `openssl rand -hex 32`")
    return secret


HttpUrl = Annotated[
    Text, AfterValidator(lambda url: _require_url(url, "http", "https").rstrip("/"))
]
Secret = Annotated[SecretStr, BeforeValidator(strip_quotes), BeforeValidator(_from_variable)]
LongSecret = Annotated[Secret, AfterValidator(_long_secret)]
SigningSecret = Annotated[Secret, AfterValidator(_signing_secret)]
SecretHttpUrl = Annotated[Secret, AfterValidator(_secret_http_url)]
Headers = Annotated[dict[str, Secret], AfterValidator(_headers)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
WebhookHeaders = Annotated[Headers, AfterValidator(_webhook_headers)]
DatabaseUrl = Annotated[Secret, AfterValidator(_database_url)]
SmtpUrl = Annotated[Secret, AfterValidator(_smtp_url)]
