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
        self.with_email_scope = {}  # further claims, for a client that asks
        self.userinfo = {}  # its claims beside `sub`, or a status with which it fails
        self.issuer = None  # None: its own address
        self.scopes_asked = []
        self._grants = {}

    def __call__(self, request):
        host, address = f"http://{request.headers['Host']}", urlsplit(request.path)
        issuer = self.issuer or host
        match address.path:
            case "/authorize":
                return self._authorize(dict(parse_qsl(address.query)))
            case "/token":
                return self._token(issuer, request)
            case "/userinfo":
                return self._userinfo(request)
            case "/keys":
                return 200, KeySet([self.published_key]).as_dict(private=False), JSON
        metadata = {
            "issuer": issuer,
            "authorization_endpoint": f"{host}/authorize",
            "token_endpoint": f"{host}/token",
            "userinfo_endpoint": f"{host}/userinfo",
            "jwks_uri": f"{host}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
        }
        return 200, metadata, JSON

    def _authorize(self, asked):
        code = secrets.token_hex()
        self._grants[code] = asked
        self.scopes_asked.append(asked["scope"])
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
        if "email" in asked["scope"].split():
            claims |= self.with_email_scope
        token = jwt.encode({"alg": "ES256", "kid": "1"}, claims, self.signing_key)
        return 200, {"access_token": "a", "token_type": "Bearer", "id_token": token}, JSON

    def _userinfo(self, request):
        if request.headers["Authorization"] != "Bearer a":
            return 401, {}, JSON
        if isinstance(self.userinfo, int):
            return self.userinfo, {}, JSON
        return 200, {"sub": self.claims["sub"]} | self.userinfo, JSON
