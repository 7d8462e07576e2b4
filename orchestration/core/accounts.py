"""Accounts and API tokens."""

import re

from orchestration.accounts import provider, tokens, users
from orchestration.accounts.hashing import hash_password
from orchestration.accounts.provider import Identity, Moved
from orchestration.accounts.tokens import Token
from orchestration.accounts.users import User
from orchestration.common.errors import ConflictError, UsageError
from orchestration.common.roles import parse_roles
from orchestration.core.operations import Operations, needs
from orchestration.core.server.sign_in import verified_password
from orchestration.database import Transaction


class Users(Operations):
    @needs("admin")
    def add(self, name: str, password: str, role: str, *further_roles: str) -> User:
        roles, hashed = parse_roles([role, *further_roles]), hash_password(password)
        with self._session.writing() as tx:
            return users.add_user(tx, self._session.actor, name, roles, password_hash=hashed)

    @needs("admin")
    def all(self) -> list[User]:
        with self._session.reading() as tx:
            return users.list_users(tx)

    @needs("admin")
    def get(self, name: str) -> User:
        with self._session.reading() as tx:
            return users.get_user(tx, name)

    @needs("admin")
    def set_roles(self, name: str, *roles: str) -> None:
        with self._session.writing() as tx:
            user = self._somebody_else(tx, name)
            if user.signs_in_with == "oidc":
                raise ConflictError(f"the roles of {user.name} come from the provider")
            users.set_roles(tx, self._session.actor, user, parse_roles(roles))

    @needs("admin")
    def set_password(self, name: str, password: str) -> None:
        """A new password ends the account's sessions, and lifts a lockout."""
        hashed = hash_password(password)
        with self._session.writing() as tx:
            users.set_password(tx, self._session.actor, self._somebody_else(tx, name), hashed)

    @needs("viewer")
    def change_own_password(self, old: str, new: str, address: str) -> None:
        session, hashed = self._session, hash_password(new)
        with verified_password(session, session.actor.operator or "", old, address) as (tx, user):
            users.set_password(tx, session.actor, user, hashed)

    @needs("admin")
    def disable(self, name: str) -> None:
        """It ends the account's sessions."""
        with self._session.writing() as tx:
            user = self._somebody_else(tx, name)
            users.set_disabled(tx, self._session.actor, user, disabled=True)

    @needs("admin")
    def enable(self, name: str) -> None:
        with self._session.writing() as tx:
            users.set_disabled(tx, self._session.actor, users.get_user(tx, name), disabled=False)

    def link(self, name: str, subject: str, issuer: str | None = None) -> None:
        """Give an account of OpenID Connect to another subject. It ends the account's sessions."""
        identity = Identity(self._issuer(issuer), subject.strip())
        with self._session.writing() as tx:
            provider.link(tx, self._session.actor, users.get_user(tx, name), identity)

    def move_issuer(self, old: str, new: str | None = None) -> Moved:
        """Link the accounts of one issuer to the same subjects at another."""
        issuers = old.strip().rstrip("/"), self._issuer(new)
        with self._session.writing() as tx:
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
    @needs("admin")
    def add(self, name: str, role: str, *further_roles: str) -> str:
        """Return the token, which cannot be read again."""
        roles = parse_roles([role, *further_roles])
        with self._session.writing() as tx:
            return tokens.add_token(tx, self._session.actor, name, roles)

    @needs("admin")
    def all(self) -> list[Token]:
        with self._session.reading() as tx:
            return tokens.list_tokens(tx)

    @needs("admin")
    def revoke(self, name: str) -> None:
        with self._session.writing() as tx:
            tokens.revoke_token(tx, self._session.actor, name)
