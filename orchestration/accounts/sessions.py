"""Sessions. They are rows, so that ending one takes effect at once."""

from datetime import timedelta

from orchestration.accounts.hashing import hash_secret, new_secret
from orchestration.audit import Actor, record
from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import Login
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)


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
