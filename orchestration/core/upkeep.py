"""The one object that offers all that a person or a job can do."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

from orchestration.audit import Actor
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
from orchestration.core.privacy import Privacy, Requests
from orchestration.core.proposals import Proposals
from orchestration.core.reports import Reports
from orchestration.core.rules import Rules
from orchestration.core.runs import Runs
from orchestration.core.session import Session
from orchestration.core.setup import Setup
from orchestration.core.targets import Targets
from orchestration.errors import ForbiddenError, UsageError
from orchestration.health.status import Status, read_status
from orchestration.local.databases import application_database
from orchestration.redaction import one_line
from orchestration.settings import Settings

if TYPE_CHECKING:
    from dagster import DagsterInstance


class Upkeep:
    """Connects when first used, and may be shared by threads. Close it, or use it in `with`.

    `actor` is the name that the audit trail gives for each change.
    """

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
        self.alerts = Alerts(session)
        self.archives = Archives(session)
        self.audit = Audit(session)
        self.dead_letters = DeadLetters(session)
        self.deliveries = Deliveries(session)
        self.dispatches = Dispatches(session)
        self.events = Events(session)
        self.health = Health(session)
        self.holds = Holds(session)
        self.orders = Orders(session)
        self.outbox = Outbox(session)
        self.overview = Overview(session)
        self.privacy = Privacy(session)
        self.proposals = Proposals(session)
        self.reports = Reports(session)
        self.idempotency = Idempotency(session)
        self.requests = Requests(session)
        self.rules = Rules(session)
        self.runs = Runs(session)
        self.setup = Setup(session)
        self.sign_in = SignIn(session)
        self.targets = Targets(session)
        self.tokens = Tokens(session)
        self.trail = Trail(session)
        self.users = Users(session)

    def status(self) -> Status:
        with self._session.reading() as tx:
            found = read_status(tx, self.settings)
        return replace(found, daemon=self.health.daemon())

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
