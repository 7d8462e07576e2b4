"""Accounts that sign in through OpenID Connect, and which identity each is linked to."""

from dataclasses import dataclass

from orchestration.accounts import users
from orchestration.accounts.users import User
from orchestration.audit import Actor, record
from orchestration.common.errors import ConflictError, ForbiddenError, NotFoundError, UsageError
from orchestration.common.roles import Role
from orchestration.common.wording import listed
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)
_LONGEST_SUBJECT = 255  # as OpenID Connect specifies


class NoNameError(ForbiddenError):
    """A first sign-in brought no name for the account."""


@dataclass(frozen=True)
class Identity:
    issuer: str
    subject: str

    @property
    def stored(self) -> str:
        return f"{self.issuer} {self.subject}"


@dataclass(frozen=True)
class _Link(Identity):
    name: str


@dataclass(frozen=True)
class Moved:
    names: list[str]
    left: list[str]  # their subject already has another account at the new issuer


def user_from_provider(
    tx: Transaction, actor: Actor, identity: Identity, name: str | None, roles: list[Role]
) -> User:
    """The subject decides whose account it is, since people can often choose their own name."""
    if not roles:
        raise ForbiddenError("the provider gives you no role in Upkeep; ask its administrator")
    tx.lock("account-names")  # so that no link changes meanwhile
    if known := _name_of(tx, identity):
        users.set_roles(tx, actor, users.get_user(tx, known), roles)
        return users.get_user(tx, known)
    if not name:
        raise NoNameError("the provider gives you no name")
    if namesake := users.find_user(tx, name):
        raise ConflictError(_name_is_taken(namesake, identity))
    return users.add_user(tx, actor, name, roles, oidc_subject=identity.stored)


def link(tx: Transaction, actor: Actor, user: User, identity: Identity) -> None:
    subject = identity.subject
    if not (0 < len(subject) <= _LONGEST_SUBJECT and subject.isprintable()):
        raise UsageError(f"a subject is 1 to {_LONGEST_SUBJECT} characters on one line")
    tx.lock("account-names")
    if not (old := next((each for each in _links(tx) if each.name == user.name), None)):
        raise ConflictError(f"{user.name} does not sign in through OpenID Connect")
    if owner := _name_of(tx, identity):
        raise ConflictError(f"that subject is already linked to {owner}")
    _relink(tx, actor, old, identity)


def move_issuer(tx: Transaction, actor: Actor, old: str, new: str) -> Moved:
    """Only for the same provider at a new address: at another, a subject is somebody else."""
    if old == new:
        raise UsageError("the old issuer is the same as the new one; change the settings first")
    tx.lock("account-names")
    links, moved = _links(tx), Moved([], [])
    if old not in (issuers := sorted({each.issuer for each in links})):
        theirs = f"; the accounts have {listed(issuers)}" if issuers else ""
        raise NotFoundError(f"no account has that issuer{theirs}")
    for each in (each for each in links if each.issuer == old):
        if _name_of(tx, identity := Identity(new, each.subject)):
            moved.left.append(each.name)
        else:
            _relink(tx, actor, each, identity)
            moved.names.append(each.name)
    return moved


def _relink(tx: Transaction, actor: Actor, old: _Link, new: Identity) -> None:
    tx.run(SQL.set_subject, name=old.name, subject=new.stored)
    tx.run(SQL.end_sessions, name=old.name)
    # A subject may be a mail address, and a record cannot be erased.
    change = {"issuer": new.issuer, "old_issuer": old.issuer}
    details = {"user": old.name, **change, "same_subject": old.subject == new.subject}
    record(tx, actor, "user_linked", details=details)


def _name_of(tx: Transaction, identity: Identity) -> str | None:
    name: str | None = tx.value(SQL.name_of_subject, **vars(identity))
    return name


def _links(tx: Transaction) -> list[_Link]:
    return tx.fetch(_Link, SQL.links)


def _name_is_taken(user: User, identity: Identity) -> str:
    cause = f"another account already has the name {user.name}"
    if user.signs_in_with != "oidc":
        return f"{cause}, and signs in with a password"
    return (
        f"{cause}. If it is yours, ask whoever runs Upkeep to link it to "
        f"the subject “{identity.subject}” of the issuer “{identity.issuer}”"
    )
