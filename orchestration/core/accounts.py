"""Accounts, API tokens, and signing in."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from orchestration.accounts import attempts, developer, provider, sessions, tokens, users
from orchestration.accounts.hashing import hash_password, is_right
from orchestration.accounts.provider import Identity, Moved
from orchestration.accounts.tokens import Token
from orchestration.accounts.users import User
from orchestration.audit import Actor, record
from orchestration.common.errors import ConflictError, ForbiddenError, UsageError
from orchestration.common.roles import Login, Role, parse_roles
from orchestration.core.session import Operations, Session
from orchestration.database import Transaction


class Users(Operations):
    def add(self, name: str, password: str, role: str, *further_roles: str) -> User:
        roles, hashed = parse_roles([role, *further_roles]), hash_password(password)
        with _transaction(self._session) as tx:
            return users.add_user(tx, self._session.actor, name, roles, password_hash=hashed)

    def all(self) -> list[User]:
        with self._session.reading() as tx:
            return users.list_users(tx)

    def get(self, name: str) -> User:
        with self._session.reading() as tx:
            return users.get_user(tx, name)

    def set_roles(self, name: str, *roles: str) -> None:
        with _transaction(self._session) as tx:
            user = self._somebody_else(tx, name)
            if user.signs_in_with == "oidc":
                raise ConflictError(f"the roles of {user.name} come from the provider")
            users.set_roles(tx, self._session.actor, user, parse_roles(roles))

    def set_password(self, name: str, password: str) -> None:
        """It ends the account's sessions, and lifts its lockout."""
        hashed = hash_password(password)
        with _transaction(self._session) as tx:
            users.set_password(tx, self._session.actor, self._somebody_else(tx, name), hashed)

    def change_own_password(self, old: str, new: str, address: str) -> None:
        session, hashed = self._session, hash_password(new)
        with _with_password(session, session.actor.operator or "", old, address) as (tx, user):
            users.set_password(tx, session.actor, user, hashed)

    def disable(self, name: str) -> None:
        """It ends the account's sessions."""
        with _transaction(self._session) as tx:
            user = self._somebody_else(tx, name)
            users.set_disabled(tx, self._session.actor, user, disabled=True)

    def enable(self, name: str) -> None:
        with _transaction(self._session) as tx:
            users.set_disabled(tx, self._session.actor, users.get_user(tx, name), disabled=False)

    def link(self, name: str, subject: str, issuer: str | None = None) -> None:
        """Give an account of OpenID Connect to another subject. It ends the account's sessions."""
        identity = Identity(self._issuer(issuer), subject.strip())
        with _transaction(self._session) as tx:
            provider.link(tx, self._session.actor, users.get_user(tx, name), identity)

    def move_issuer(self, old: str, new: str | None = None) -> Moved:
        """Link the accounts of one issuer to the same subjects at another."""
        issuers = old.strip().rstrip("/"), self._issuer(new)
        with _transaction(self._session) as tx:
            return provider.move_issuer(tx, self._session.actor, *issuers)

    def _issuer(self, given: str | None) -> str:
        if not (oidc := self._session.settings.console.oidc):
            raise UsageError("OpenID Connect is not set up; see [console.oidc] in the settings")
        if given and not re.fullmatch(r"https?://[!-~]+", given):
            raise UsageError("an issuer is a URL that starts with http:// or https://")
        return (given or oidc.issuer).rstrip("/")

    def _somebody_else(self, tx: Transaction, name: str) -> User:
        """So the last admin cannot lock everybody out."""
        user, login = users.get_user(tx, name), self._session.actor.login
        if login and login.name == user.name:
            raise ConflictError("this is your own account; ask another admin")
        return user


class Tokens(Operations):
    def add(self, name: str, role: str, *further_roles: str) -> str:
        """Return the token, which cannot be read again."""
        roles = parse_roles([role, *further_roles])
        with _transaction(self._session) as tx:
            return tokens.add_token(tx, self._session.actor, name, roles)

    def all(self) -> list[Token]:
        with self._session.reading() as tx:
            return tokens.list_tokens(tx)

    def revoke(self, name: str) -> None:
        with _transaction(self._session) as tx:
            tokens.revoke_token(tx, self._session.actor, name)


class SignIn(Operations):
    """Each `with_…` returns the secret of a new session."""

    def with_password(self, name: str, password: str, address: str) -> str:
        with _with_password(self._session, name.strip(), password, address) as (tx, user):
            return self._begin(tx, Login(user.name, "password", user.roles))

    def with_provider(self, identity: Identity, name: str | None, roles: list[Role]) -> str:
        """For claims that have been verified. Only a first sign-in needs the name."""
        with _transaction(self._session) as tx:
            user = provider.user_from_provider(tx, self._session.actor, identity, name, roles)
            return self._begin(tx, Login(user.name, "oidc", user.roles))

    def with_link(self, secret: str) -> str:
        with _transaction(self._session) as tx:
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
def _with_password(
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
    with _transaction(session) as tx:
        if users.password_hash_of(tx, user) != stored_hash:
            raise wrong
        yield tx, user


@contextmanager
def _transaction(session: Session) -> Iterator[Transaction]:
    with session.changing() as database, database.transaction() as tx:
        yield tx
