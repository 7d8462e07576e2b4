"""The one object that offers all that a person or a job can do."""

from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Self

from orchestration.audit import Actor
from orchestration.common.errors import ForbiddenError, UsageError
from orchestration.common.redaction import one_line
from orchestration.core.operations import roles_for
from orchestration.core.session import PYTHON, Session
from orchestration.core.shared.daemon import look_at_dagster
from orchestration.local.databases import application_database
from orchestration.settings import Settings

if TYPE_CHECKING:
    from dagster import DagsterInstance

    from orchestration.core.accounts import Tokens, Users
    from orchestration.core.archives import Archives
    from orchestration.core.audit import Audit
    from orchestration.core.dead_letters import DeadLetters
    from orchestration.core.deliveries import Deliveries
    from orchestration.core.dispatches import Dispatches
    from orchestration.core.health import Health
    from orchestration.core.holds import Holds
    from orchestration.core.jobs import Jobs
    from orchestration.core.orders import Orders
    from orchestration.core.privacy import Privacy
    from orchestration.core.requests import Requests
    from orchestration.core.rules import Rules
    from orchestration.core.server import Server
    from orchestration.core.setup import Setup
    from orchestration.core.targets import Targets
    from orchestration.health.status import Status


class Upkeep:
    """Connects when first used, and may be shared by threads. Close it, or use it in `with`.

    `actor` is the name that the audit trail gives for each change. Each group of operations
    is imported on first use, so that a short command need not load every library.
    """

    def __init__(
        self, settings: Settings, *, actor: str | Actor, dagster: "DagsterInstance | None" = None
    ) -> None:
        if not isinstance(settings, Settings):
            raise UsageError("give Settings() as the first argument")
        session = Session(settings, application_database(settings), _as_actor(actor), dagster)
        self._use(session, owns_connections=True)

    @cached_property
    def dead_letters(self) -> "DeadLetters":
        from orchestration.core.dead_letters import DeadLetters

        return DeadLetters(self._session)

    @cached_property
    def deliveries(self) -> "Deliveries":
        from orchestration.core.deliveries import Deliveries

        return Deliveries(self._session)

    @cached_property
    def dispatches(self) -> "Dispatches":
        from orchestration.core.dispatches import Dispatches

        return Dispatches(self._session)

    @cached_property
    def orders(self) -> "Orders":
        from orchestration.core.orders import Orders

        return Orders(self._session)

    @cached_property
    def targets(self) -> "Targets":
        from orchestration.core.targets import Targets

        return Targets(self._session)

    @cached_property
    def archives(self) -> "Archives":
        from orchestration.core.archives import Archives

        return Archives(self._session)

    @cached_property
    def holds(self) -> "Holds":
        from orchestration.core.holds import Holds

        return Holds(self._session)

    @cached_property
    def privacy(self) -> "Privacy":
        from orchestration.core.privacy import Privacy

        return Privacy(self._session)

    @cached_property
    def requests(self) -> "Requests":
        from orchestration.core.requests import Requests

        return Requests(self._session)

    @cached_property
    def rules(self) -> "Rules":
        from orchestration.core.rules import Rules

        return Rules(self._session)

    @cached_property
    def audit(self) -> "Audit":
        from orchestration.core.audit import Audit

        return Audit(self._session)

    @cached_property
    def health(self) -> "Health":
        from orchestration.core.health import Health

        return Health(self._session)

    @cached_property
    def setup(self) -> "Setup":
        from orchestration.core.setup import Setup

        return Setup(self._session)

    @cached_property
    def tokens(self) -> "Tokens":
        from orchestration.core.accounts import Tokens

        return Tokens(self._session)

    @cached_property
    def users(self) -> "Users":
        from orchestration.core.accounts import Users

        return Users(self._session)

    @cached_property
    def jobs(self) -> "Jobs":
        from orchestration.core.jobs import Jobs

        return Jobs(self._session)

    @cached_property
    def server(self) -> "Server":
        from orchestration.core.server import Server

        return Server(self._session)

    def may(self, operation: str) -> bool:
        """Whether the actor may use an operation, such as `holds.place`."""
        group, _, name = operation.rpartition(".")
        roles, login = roles_for(attrgetter(group)(self), name), self.actor.login
        return not login or (bool(roles) and all(map(login.has, roles)))

    def acting_as(self, actor: str | Actor) -> Self:
        """The same Upkeep under another name. The connections stay the first one's to close."""
        if self.actor.login:
            raise ForbiddenError("whoever has signed in cannot act under another name")
        other = object.__new__(type(self))
        other._use(replace(self._session, actor=_as_actor(actor)), owns_connections=False)
        return other

    def _use(self, session: Session, *, owns_connections: bool) -> None:
        self._session, self._owns_connections = session, owns_connections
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
        if self._owns_connections:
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
    return Actor(PYTHON, operator=name)
