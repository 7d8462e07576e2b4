"""The one object that offers all that a person or a job can do."""

from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from orchestration.audit import Actor
from orchestration.common.errors import ForbiddenError, UsageError
from orchestration.common.redaction import one_line
from orchestration.core.daemon import look_at_dagster
from orchestration.core.session import Session
from orchestration.local.databases import application_database
from orchestration.settings import Settings

if TYPE_CHECKING:
    from dagster import DagsterInstance

    from orchestration.core.accounts import SignIn, Tokens, Users
    from orchestration.core.alerts import Alerts
    from orchestration.core.archives import Archives
    from orchestration.core.audit import Audit
    from orchestration.core.browsing import Deliveries, Overview, Trail
    from orchestration.core.dead_letters import DeadLetters
    from orchestration.core.dispatches import Dispatches
    from orchestration.core.events import Events
    from orchestration.core.health import Health
    from orchestration.core.holds import Holds
    from orchestration.core.idempotency import Idempotency
    from orchestration.core.orders import Orders
    from orchestration.core.outbox import Outbox
    from orchestration.core.privacy import Privacy
    from orchestration.core.proposals import Proposals
    from orchestration.core.reports import Reports
    from orchestration.core.requests import Requests
    from orchestration.core.rules import Rules
    from orchestration.core.runs import Runs
    from orchestration.core.setup import Setup
    from orchestration.core.targets import Targets
    from orchestration.health.status import Status


def _group(path: str) -> Any:
    """Imported on first use, so that a short command need not load every library."""
    return cached_property(lambda self: resolve_name(f"orchestration.core.{path}")(self._session))


class Upkeep:
    """Connects when first used, and may be shared by threads. Close it, or use it in `with`.

    `actor` is the name that the audit trail gives for each change.
    """

    alerts: "Alerts" = _group("alerts:Alerts")
    archives: "Archives" = _group("archives:Archives")
    audit: "Audit" = _group("audit:Audit")
    dead_letters: "DeadLetters" = _group("dead_letters:DeadLetters")
    deliveries: "Deliveries" = _group("browsing:Deliveries")
    dispatches: "Dispatches" = _group("dispatches:Dispatches")
    events: "Events" = _group("events:Events")
    health: "Health" = _group("health:Health")
    holds: "Holds" = _group("holds:Holds")
    idempotency: "Idempotency" = _group("idempotency:Idempotency")
    orders: "Orders" = _group("orders:Orders")
    outbox: "Outbox" = _group("outbox:Outbox")
    overview: "Overview" = _group("browsing:Overview")
    privacy: "Privacy" = _group("privacy:Privacy")
    proposals: "Proposals" = _group("proposals:Proposals")
    reports: "Reports" = _group("reports:Reports")
    requests: "Requests" = _group("requests:Requests")
    rules: "Rules" = _group("rules:Rules")
    runs: "Runs" = _group("runs:Runs")
    setup: "Setup" = _group("setup:Setup")
    sign_in: "SignIn" = _group("accounts:SignIn")
    targets: "Targets" = _group("targets:Targets")
    tokens: "Tokens" = _group("accounts:Tokens")
    trail: "Trail" = _group("browsing:Trail")
    users: "Users" = _group("accounts:Users")

    def __init__(
        self, settings: Settings, *, actor: str | Actor, dagster: "DagsterInstance | None" = None
    ) -> None:
        self._use(Session(settings, application_database(settings), _as_actor(actor), dagster))

    def acting_as(self, actor: str | Actor) -> Self:
        """The same Upkeep under another name. It shares the connections, so close only one."""
        if self.actor.login:
            raise ForbiddenError("whoever has signed in cannot act under another name")
        other = object.__new__(type(self))
        other._use(replace(self._session, actor=_as_actor(actor)))
        return other

    def _use(self, session: Session) -> None:
        self._session = session
        self.actor = session.actor
        self.settings = session.settings
        self.database = session.database

    def status(self) -> "Status":
        from orchestration.health.status import read_status

        with self._session.reading() as tx:
            found = read_status(tx, self.settings)
        daemon, stalls = look_at_dagster(self._session)
        return replace(found, daemon=daemon, stalls=stalls)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_actor(given: str | Actor) -> Actor:
    if isinstance(given, Actor):
        return given
    if not (name := one_line(given).strip()):
        raise UsageError("say who is acting")
    return Actor("python", operator=name)
