"""What the API and the console need in order to serve a request."""

from orchestration.core.server.events import Events
from orchestration.core.server.idempotency import Idempotency
from orchestration.core.server.launches import Launches
from orchestration.core.server.sign_in import SignIn
from orchestration.core.session import Session


class Server:
    def __init__(self, session: Session) -> None:
        self.events = Events(session)
        self.idempotency = Idempotency(session)
        self.launches = Launches(session)
        self.sign_in = SignIn(session)
