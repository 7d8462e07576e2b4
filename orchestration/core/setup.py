"""Getting a database ready."""

from orchestration.core.session import Operations
from orchestration.database.migrate import create_app_tables, migrate
from orchestration.onboarding.starter_file import draft_settings


class Setup(Operations):
    def migrate(self) -> list[str]:
        """Bring the schema `upkeep` up to date, and name the migrations that this took."""
        applied = migrate(self._session.database)
        self._session.renew_holds()
        return applied

    def create_app_tables(self) -> list[str]:
        return create_app_tables(self._session.database, self._session.settings)

    def require_migrated(self) -> None:
        self._session.require_migrated()

    def draft_settings(self) -> str:
        with self._session.database.transaction(read_only=True) as tx:
            return draft_settings(tx)
