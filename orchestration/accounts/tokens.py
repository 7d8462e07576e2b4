"""Named API tokens."""

from dataclasses import dataclass
from datetime import datetime

from orchestration.accounts.hashing import hash_secret, new_secret
from orchestration.accounts.users import is_usable_name, require_free_name
from orchestration.audit import Actor, record
from orchestration.common.errors import NotFoundError
from orchestration.common.roles import Login, Role
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)
PREFIX = "upk_"


@dataclass(frozen=True)
class Token:
    name: str
    roles: list[Role]
    created_at: datetime
    used_at: datetime | None
    revoked_at: datetime | None


def add_token(tx: Transaction, actor: Actor, name: str, roles: list[Role]) -> str:
    require_free_name(tx, name)
    secret = PREFIX + new_secret()
    tx.run(SQL.add_token, name=name, roles=roles, hash=hash_secret(secret))
    record(tx, actor, "token_added", details={"token": name, "roles": roles})
    return secret


def list_tokens(tx: Transaction) -> list[Token]:
    return tx.fetch(Token, SQL.tokens)


def revoke_token(tx: Transaction, actor: Actor, name: str) -> None:
    if not (is_usable_name(name) and tx.run(SQL.revoke_token, name=name)):
        raise NotFoundError("no token in force has that name; `upkeep token list` has their names")
    record(tx, actor, "token_revoked", details={"token": name})


def login_of_token(tx: Transaction, secret: str) -> Login | None:
    return tx.fetch_first(Login, SQL.login_of_token, hash=hash_secret(secret))
