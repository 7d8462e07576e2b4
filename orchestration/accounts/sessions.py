"""Sessions, and links that begin one. They are rows, so that ending one takes effect at once."""

from datetime import timedelta

from orchestration.accounts import users
from orchestration.accounts.hashing import hash_secret, new_secret
from orchestration.audit import Actor, record
from orchestration.database import Queries, Transaction
from orchestration.errors import ForbiddenError
from orchestration.roles import ROLES, Login

SQL = Queries(__file__)
_DEVELOPER = "developer"
_LINK_LIFETIME = timedelta(hours=12)


def begin_session(tx: Transaction, job: str, login: Login, lifetime: timedelta) -> str:
    """Return its secret."""
    if not tx.run(SQL.note_sign_in, name=login.name):
        raise ForbiddenError("this account is disabled; ask an admin")
    secret = new_secret()
    values = {"name": login.name, "method": login.method, "lifetime": lifetime}
    tx.run(SQL.begin_session, hash=hash_secret(secret), **values)
    record(tx, Actor.signed_in(job, login), "signed_in")
    return secret


def login_of_session(tx: Transaction, secret: str) -> Login | None:
    return tx.fetch_first(Login, SQL.login_of_session, hash=hash_secret(secret))


def end_session(tx: Transaction, secret: str) -> None:
    tx.run(SQL.end_session, hash=hash_secret(secret))


def developer_link(tx: Transaction) -> str:
    """The secret of a link that signs in once, with every role. It replaces an earlier one."""
    if not (user := users.find_user(tx, _DEVELOPER)):
        user = users.add_user(tx, Actor("dev"), _DEVELOPER, list(ROLES))
    secret = new_secret()
    tx.run(SQL.replace_link, hash=hash_secret(secret), name=user.name, lifetime=_LINK_LIFETIME)
    return secret


def use_link(tx: Transaction, secret: str) -> Login:
    if not (login := tx.fetch_first(Login, SQL.use_link, hash=hash_secret(secret))):
        raise ForbiddenError("this link is used up or too old; start `upkeep dev` again")
    return login
