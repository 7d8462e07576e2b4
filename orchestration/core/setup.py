"""Getting a database ready."""

import logging

import psycopg

from orchestration.common.errors import UpkeepError
from orchestration.common.redaction import describe
from orchestration.core.operations import Operations
from orchestration.core.shared.mapped import locked_archives, privacy_scope, renew_holds
from orchestration.core.shared.obligations import exported_afterwards
from orchestration.data_map.archives.record import unfound_batches
from orchestration.data_map.archives.stocktaking import take_stock
from orchestration.database import Table
from orchestration.database.migrate import create_app_tables, migrate
from orchestration.delivery.webhooks.dead import date_entries, undated_entries
from orchestration.delivery.webhooks.fitting import note_source
from orchestration.delivery.webhooks.source import Source
from orchestration.onboarding.starter_file import draft_settings
from orchestration.privacy.archived import has_archives

log = logging.getLogger("upkeep")


class Setup(Operations):
    def migrate(self) -> list[str]:
        """Bring the schema `upkeep` up to date, and name the migrations that this took."""
        applied = migrate(self._session.database)
        with self._session.database.transaction() as tx:
            note_source(tx, self._session.settings)
        self._date_dead_letters()
        with exported_afterwards(self._session):
            renew_holds(self._session)
        self._take_stock_of_archives()
        return applied

    def migrate_or_ask_for_schema(self) -> list[str]:
        """If the role may not create the schema, return the SQL with which an owner can."""
        try:
            self.migrate()
        except psycopg.errors.InsufficientPrivilege:
            with self._session.database.transaction(read_only=True, role="none") as tx:
                role = tx.value("SELECT quote_ident(current_user)")
            return [f"GRANT {role} TO CURRENT_USER;", f"CREATE SCHEMA upkeep AUTHORIZATION {role};"]
        return []

    def has_history(self) -> bool:
        """Whether Upkeep has ever done anything in this database."""
        with self._session.database.transaction(read_only=True) as tx:
            if not Table.named("upkeep", "audit_records").exists(tx):
                return False
            return bool(tx.value("SELECT EXISTS (SELECT FROM upkeep.audit_records)"))

    def create_app_tables(self) -> list[str]:
        return create_app_tables(self._session.database, self._session.settings)

    def require_migrated(self) -> None:
        self._session.require_migrated()

    def draft_settings(self) -> str:
        with self._session.database.transaction(read_only=True) as tx:
            return draft_settings(tx)

    def _date_dead_letters(self) -> None:
        """Release 0.1 did not note when a dead letter's row was created. Only the table knows."""
        try:
            with self._session.database.transaction() as tx:
                if ids := undated_entries(tx):
                    date_entries(tx, Source.find(tx, self._session.settings), ids)
        except (UpkeepError, psycopg.Error) as error:  # the next `migrate` tries again
            log.warning("Some dead letters lack the time of their row: %s", describe(error))

    def _take_stock_of_archives(self) -> None:
        """A folder that is away stops no upgrade. Each later use of the archives tries again."""
        try:
            if not has_archives(privacy_scope(self._session)):
                return
            with locked_archives(self._session) as archives:
                causes = [*take_stock(archives).values(), *unfound_batches(archives.tx).values()]
        except UpkeepError as error:
            causes = [str(error)]
        for cause in causes:
            log.warning("Not all archived files are on record: %s", cause)
