"""The webhook by which another system learns of an erasure."""

from orchestration.common.http import Caller
from orchestration.database import Database, Queries
from orchestration.delivery.messages.sending import OutgoingMessage
from orchestration.delivery.messages.web import post_signed
from orchestration.delivery.signing import Signer
from orchestration.settings import Settings

SQL = Queries(__file__)
_WILL_CONFIRM_LATER = 202


class RecipientWebhook:
    seconds_between = 0.0

    def __init__(self, settings: Settings, database: Database, name: str) -> None:
        given, self._database, self._name = settings.recipients[name], database, name
        assert given.url
        self._caller = Caller(f"The recipient {name}", settings.outbox.timeout)
        self._url = given.url.get_secret_value()
        self._signer = Signer(given.signing_secrets or settings.signing_secrets)
        self._headers = {key: value.get_secret_value() for key, value in given.headers.items()}

    def send(self, message: OutgoingMessage) -> None:
        answer = post_signed(self._caller, self._url, self._signer, message, self._headers)
        state = "promised" if answer.status == _WILL_CONFIRM_LATER else "confirmed"
        with self._database.transaction() as tx:
            tx.run(SQL.note_answer, id=message.message_id, state=state)

    def close(self) -> None:
        self._caller.close()
