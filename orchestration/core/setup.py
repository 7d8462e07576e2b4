"""Getting a database ready."""

import psycopg

from orchestration.core.mapped import renew_holds
from orchestration.core.obligations import exported_afterwards
from orchestration.core.session import Operations
from orchestration.database import Table
from orchestration.database.migrate import create_app_tables, migrate
from orchestration.onboarding.starter_file import draft_settings


class Setup(Operations):
    def migrate(self) -> list[str]:
        """Bring the schema `upkeep` up to date, and name the migrations that this took."""
        applied = migrate(self._session.database)
        with exported_afterwards(self._session):
            renew_holds(self._session)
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
