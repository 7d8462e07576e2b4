"""Named accounts. None is ever deleted, so a name in the audit trail means one person."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from orchestration.accounts.attempts import lift_lockout
from orchestration.audit import Actor, record
from orchestration.common.errors import ConflictError, ForbiddenError, NotFoundError, UsageError
from orchestration.common.roles import Role
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)
_MOST_CHARACTERS = 100


@dataclass(frozen=True)
class User:
    name: str
    roles: list[Role]
    signs_in_with: Literal["password", "oidc", "link"]
    created_at: datetime
    signed_in_at: datetime | None
    disabled_at: datetime | None
    # The admin who set this account's password, or made it an officer's, and so could be its user.
    set_up_by: str | None


def is_usable_name(name: str) -> bool:
    return 0 < len(name) <= _MOST_CHARACTERS and name.isprintable() and name == name.strip()


def require_free_name(tx: Transaction, name: str) -> None:
    if not is_usable_name(name):
        raise UsageError(f"a name is 1 to {_MOST_CHARACTERS} characters on one line")
    tx.lock("account-names")
    if tx.value(SQL.is_name_taken, name=name):
        raise ConflictError(f"an account or a token already has the name {name}; choose another")


def add_user(
    tx: Transaction,
    actor: Actor,
    name: str,
    roles: list[Role],
    *,
    password_hash: str | None = None,
    oidc_subject: str | None = None,
) -> User:
    require_free_name(tx, name)
    login = {"hash": password_hash, "subject": oidc_subject}
    tx.run(SQL.add_user, name=name, roles=roles, admin=_signed_in_name(actor), **login)
    record(tx, actor, "user_added", details={"user": name, "roles": roles})
    return get_user(tx, name)


def list_users(tx: Transaction) -> list[User]:
    return tx.fetch(User, SQL.users, name=None)


def find_user(tx: Transaction, name: str) -> User | None:
    return tx.fetch_first(User, SQL.users, name=name) if is_usable_name(name) else None


def get_user(tx: Transaction, name: str) -> User:
    if not (user := find_user(tx, name)):
        raise NotFoundError("there is no such account; `upkeep user list` has their names")
    return user


def password_hash_of(tx: Transaction, user: User) -> str | None:
    """The account is locked, so the hash cannot change before the transaction ends."""
    stored: str | None = tx.value(SQL.password_hash, name=user.name)
    return stored


def set_roles(tx: Transaction, actor: Actor, user: User, roles: list[Role]) -> None:
    if roles != user.roles:
        tx.run(SQL.set_roles, name=user.name, roles=roles, admin=_signed_in_name(actor))
        record(tx, actor, "roles_changed", details={"user": user.name, "roles": roles})


def set_password(tx: Transaction, actor: Actor, user: User, password_hash: str) -> None:
    if user.signs_in_with == "oidc":
        raise ConflictError(f"{user.name} signs in through OpenID Connect, and has no password")
    tx.run(SQL.set_password, name=user.name, hash=password_hash, admin=_signed_in_name(actor))
    tx.run(SQL.end_sessions, name=user.name)
    lift_lockout(tx, user.name)
    record(tx, actor, "password_changed", details={"user": user.name})


def set_disabled(tx: Transaction, actor: Actor, user: User, *, disabled: bool) -> None:
    state = "disabled" if disabled else "enabled"
    if not tx.run(SQL.set_disabled, name=user.name, disabled=disabled):
        raise ConflictError(f"{user.name} is already {state}")
    tx.run(SQL.end_sessions, name=user.name)
    record(tx, actor, "user_disabled" if disabled else "user_enabled", details={"user": user.name})


def require_own_person(tx: Transaction, name: str) -> None:
    """Refuse an account that an admin could be using as one of an erasure's two people."""
    if (user := find_user(tx, name)) and user.set_up_by:
        raise ForbiddenError(
            f"{user.set_up_by} gave the account {user.name} its password or its role, so it does "
            f"not count as one of an erasure's two people until its owner has chosen a password "
            f"on the server, with `upkeep user password`"
        )


def _signed_in_name(actor: Actor) -> str | None:
    return actor.login.name if actor.login else None
