"""The limit on guessing passwords. It is in the database, so it holds for all servers."""

from dataclasses import dataclass
from datetime import timedelta

from orchestration.accounts.hashing import hash_secret
from orchestration.common.errors import ForbiddenError
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)
_MINUTES = 15
_MOST_FOR_BOTH = 5
# Higher, so that one address can lock out neither a person nor a whole office by five mistakes.
_MOST_FOR_EITHER = 50


@dataclass(frozen=True)
class _Counts:
    of_name: int
    from_address: int
    of_both: int


def count_attempt(tx: Transaction, name: str, address: str) -> None:
    """The attempt counts before the password is checked, so parallel guesses gain nothing."""
    tx.lock("sign-in-attempts")
    tx.run(SQL.forget_old_attempts, window=timedelta(minutes=_MINUTES))
    so_far = tx.fetch_one(_Counts, SQL.count_attempts, name=_digest(name), address=address)
    for_either = max(so_far.of_name, so_far.from_address)
    if so_far.of_both >= _MOST_FOR_BOTH or for_either >= _MOST_FOR_EITHER:
        raise ForbiddenError(f"too many wrong passwords; try again in {_MINUTES} minutes")
    tx.run(SQL.add_attempt, name=_digest(name), address=address)


def forget_attempts(tx: Transaction, name: str, address: str) -> None:
    tx.run(SQL.forget_attempts, name=_digest(name), address=address)


def lift_lockout(tx: Transaction, name: str) -> None:
    """Guesses at an old password say nothing about the new one, wherever they came from."""
    tx.run(SQL.lift_lockout, name=_digest(name))


def _digest(name: str) -> str:
    # Too short to give away a password that was typed into the wrong field.
    return hash_secret(name.lower())[:5]
