"""Mail handed to the application's own `outbox_emails` table."""

from uuid import uuid4

import psycopg

from orchestration.common.redaction import describe
from orchestration.database import Database, Query, Table, Transaction
from orchestration.database.problems import Problem, statement_problems, table_problems
from orchestration.database.queries import compose, identifier, join
from orchestration.delivery.messages.sending import OutgoingMessage
from orchestration.delivery.pauses import Fault, FaultError
from orchestration.settings import Settings

_VALUES = {
    "recipient_email": "%(recipient)s",
    "subject": "%(subject)s",
    "body": "%(body)s",
    "template_name": "%(kind)s",
    "correlation_id": "%(message_id)s",
    "created_by": "'upkeep'",
    "status": "'PENDING'",
}
_SAMPLE = OutgoingMessage(str(uuid4()), "trial", "Never sent.", "Trial", "trial@example.org")
_FIX = "check [tables.outbox_emails], and the table's constraints and policies"


class MailTable:
    seconds_between = 0.0

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._table = Table.reference(settings, "outbox_emails")

    def send(self, message: OutgoingMessage) -> None:
        try:
            with self._database.transaction() as tx:
                # A digest is worded only now, so the outbox has not fitted its text.
                texts = {name: tx.encoding.fit(text) for name, text in vars(message).items()}
                tx.run(self._insert(), **texts)
        except psycopg.ProgrammingError as error:
            cause = f"{describe(error)}; run `upkeep doctor`"
            raise FaultError(Fault("path", cause, needs_a_person=True)) from None
        except (psycopg.IntegrityError, psycopg.DataError, psycopg.InternalError) as error:
            raise FaultError(Fault("item", describe(error), is_final=True)) from None

    def problems(self, tx: Transaction) -> list[Problem]:
        blank = dict.fromkeys(vars(_SAMPLE))
        return (
            table_problems(tx, self._table, "INSERT")
            or statement_problems(tx, self._insert(), "Handing mail over", _FIX, **blank)
            or self._refusals(tx)
        )

    def _refusals(self, tx: Transaction) -> list[Problem]:
        """Only a real write meets the policies, triggers and sequences."""
        try:
            with tx.savepoint(undo=True):
                tx.run(self._insert(), **vars(_SAMPLE))
        except psycopg.OperationalError:
            raise
        except psycopg.DatabaseError as error:
            return [Problem(f"{self._table.label} refuses a trial mail: {describe(error)}", _FIX)]
        return []

    def close(self) -> None:
        pass

    def _insert(self) -> Query:
        values = self._table.writable(**{name: compose(sql) for name, sql in _VALUES.items()})
        columns = join(", ", map(identifier, values))
        insert = "INSERT INTO {} ({}) VALUES ({})"
        return compose(insert, self._table.sql, columns, join(", ", values.values()))
