"""Audit records: one for each batch of changes, naming rows by key and nothing else."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from pydantic import computed_field

from orchestration.audit.actions import Action
from orchestration.audit.masking import KeyMask
from orchestration.common.roles import Login
from orchestration.database import Queries, Transaction

SQL = Queries(__file__)
# The chain's format has no field for this, so it is a key of `details`.
_AUTHENTICATED_BY = "authenticated_by"


@dataclass(frozen=True)
class Actor:
    """Who makes a change: a job or command, its run, and the person who asked for it."""

    job: str
    run_id: str | None = None
    operator: str | None = None
    login: Login | None = None  # None: the name is self-declared, and no role limits it
    launched_by: Login | None = None  # vouches for a run's operator, and limits no operation

    @classmethod
    def signed_in(cls, job: str, login: Login) -> Self:
        return cls(job, operator=login.name, login=login)


@dataclass(frozen=True)
class Record:
    id: int | None  # None where a sealed record has been removed
    number: int | None  # its place in the chain; None until it is sealed
    hash: str | None
    at: datetime
    job: str
    action: str
    table_name: str | None
    keys: list[str]
    run_id: str | None
    operator: str | None
    settings: dict[str, Any]
    details: dict[str, Any]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def authentication(self) -> str | None:
        """How Upkeep knows the operator's name: `self-declared`, or the method of the login."""
        return self.details.get(_AUTHENTICATED_BY, "self-declared") if self.operator else None


def record(
    tx: Transaction,
    actor: Actor,
    action: Action,
    *,
    table: KeyMask | str | None = None,
    keys: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    details: Mapping[str, object] | None = None,
) -> None:
    """Give an application's table as its mask. A bare name is for ids that Upkeep hands out."""
    if isinstance(table, KeyMask):
        keys, table = table.each(keys), table.table
    # Whoever finishes another person's decision acts under that name, and does not vouch for it.
    if (login := actor.login or actor.launched_by) and login.name == actor.operator:
        details = {**(details or {}), _AUTHENTICATED_BY: login.method}
    tx.run(
        SQL.append,
        job=actor.job,
        run_id=actor.run_id,
        operator=actor.operator,
        action=action,
        table=table,
        keys=json.dumps(keys),
        settings=json.dumps(settings or {}, default=str),
        details=json.dumps(details or {}, default=str),
    )


def totals(tx: Transaction) -> dict[tuple[str, str], int]:
    """Rows changed since the beginning, by job and action."""
    return {(job, action): total for job, action, total in tx.tuples(SQL.totals)}


def recorded_tables(tx: Transaction) -> list[str]:
    return tx.column(SQL.recorded_tables)


def run_ids_beginning(tx: Transaction, start: str) -> list[str]:
    """The first two, which tells whether a shortened id is unambiguous."""
    return tx.column(SQL.run_ids_beginning, start=start)
