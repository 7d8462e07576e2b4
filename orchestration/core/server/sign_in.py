"""Signing in and out."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestration.accounts import attempts, developer, provider, sessions, tokens, users
from orchestration.accounts.hashing import is_right
from orchestration.accounts.provider import Identity
from orchestration.accounts.users import User
from orchestration.audit import Actor, record
from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import Login, Role
from orchestration.core.operations import Operations
from orchestration.core.session import Session
from orchestration.database import Transaction


class SignIn(Operations):
    """Each `with_…` returns the secret of a new session."""

    def with_password(self, name: str, password: str, address: str) -> str:
        with verified_password(self._session, name.strip(), password, address) as (tx, user):
            return self._begin(tx, Login(user.name, "password", user.roles))

    def with_provider(self, identity: Identity, name: str | None, roles: list[Role]) -> str:
        """For claims that have been verified. Only a first sign-in needs the name."""
        with self._session.writing() as tx:
            user = provider.user_from_provider(tx, self._session.actor, identity, name, roles)
            return self._begin(tx, Login(user.name, "oidc", user.roles))

    def with_link(self, secret: str) -> str:
        with self._session.writing() as tx:
            record(tx, Actor.signed_in(self._session.actor.job, developer.LOGIN), "signed_in")
            return developer.use_link(self._session.settings, secret)

    def login_of_session(self, secret: str) -> Login | None:
        with self._session.database.transaction(read_only=True) as tx:
            login = sessions.login_of_session(tx, secret)
        return login or developer.login_of_session(self._session.settings, secret)

    def login_of_token(self, secret: str) -> Login | None:
        with self._session.database.transaction() as tx:
            return tokens.login_of_token(tx, secret)

    def end_session(self, secret: str) -> None:
        with self._session.database.transaction() as tx:
            sessions.end_session(tx, secret)
        developer.end_session(self._session.settings, secret)

    def _begin(self, tx: Transaction, login: Login) -> str:
        lifetime = self._session.settings.console.session_lifetime
        return sessions.begin_session(tx, self._session.actor.job, login, lifetime)


@contextmanager
def verified_password(
    session: Session, name: str, password: str, address: str
) -> Iterator[tuple[Transaction, User]]:
    """A transaction in which this is still the password, even if it is being reset right now."""
    with session.database.transaction() as tx:
        attempts.count_attempt(tx, name, address)
        user = users.find_user(tx, name)
        stored_hash = users.password_hash_of(tx, user) if user else None
    wrong = ForbiddenError("the name or the password is wrong")
    if not (is_right(password, stored_hash) and user):
        raise wrong
    with session.database.transaction() as tx:
        attempts.forget_attempts(tx, name, address)
    with session.writing() as tx:
        if users.password_hash_of(tx, user) != stored_hash:
            raise wrong
        yield tx, user
