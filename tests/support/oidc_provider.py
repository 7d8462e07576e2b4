"""An OpenID Connect provider for `serve`, whose ID tokens a test can spoil."""

import base64
import hashlib
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

CLIENT_ID, CLIENT_SECRET = "upkeep", "client-secret"
JSON = {"Content-Type": "application/json"}


def new_key():
    return ECKey.generate_key("P-256", {"kid": "1"})


class Provider:
    def __init__(self):
        self.published_key = self.signing_key = new_key()
        self.claims = None  # of whoever signs in next; None refuses
        self._grants = {}

    def __call__(self, request):
        issuer, address = f"http://{request.headers['Host']}", urlsplit(request.path)
        match address.path:
            case "/authorize":
                return self._authorize(dict(parse_qsl(address.query)))
            case "/token":
                return self._token(issuer, request)
            case "/keys":
                return 200, KeySet([self.published_key]).as_dict(private=False), JSON
        metadata = {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize",
            "token_endpoint": f"{issuer}/token",
            "jwks_uri": f"{issuer}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
        }
        return 200, metadata, JSON

    def _authorize(self, asked):
        code = secrets.token_hex()
        self._grants[code] = asked
        result = {"code": code} if self.claims else {"error": "access_denied"}
        query = urlencode(result | {"state": asked["state"]})
        return 302, b"", {"Location": f"{asked['redirect_uri']}?{query}"}

    def _token(self, issuer, request):
        given = dict(parse_qsl(request.body.decode()))
        asked = self._grants.pop(given["code"])
        login = base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
        digest = hashlib.sha256(given["code_verifier"].encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if login != f"{CLIENT_ID}:{CLIENT_SECRET}" or challenge != asked["code_challenge"]:
            return 400, {"error": "invalid_grant"}, JSON
        now = int(time.time())
        usual = {"iss": issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 60}
        claims = usual | {"nonce": asked["nonce"]} | self.claims
        token = jwt.encode({"alg": "ES256", "kid": "1"}, claims, self.signing_key)
        return 200, {"access_token": "a", "token_type": "Bearer", "id_token": token}, JSON
