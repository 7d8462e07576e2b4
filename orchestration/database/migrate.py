"""Numbered plain-SQL migrations of the schema `upkeep`."""

import hashlib
from pathlib import Path

from orchestration.common.errors import UpkeepError
from orchestration.database.connection import Database, Transaction
from orchestration.database.queries import Queries, identifier
from orchestration.database.tables import Table
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE

SQL = Queries(__file__)
APP_TABLES = Queries(__file__, "app_tables.sql")
MIGRATIONS = {path.stem: path for path in sorted(Path(__file__).parent.glob("migrations/*.sql"))}


def pending_migrations(tx: Transaction) -> list[str]:
    if not tx.value("SELECT to_regclass('upkeep.migrations')"):
        return list(MIGRATIONS)
    applied = dict(tx.tuples("SELECT name, checksum FROM upkeep.migrations"))
    for name, checksum in applied.items():
        if name not in MIGRATIONS:
            raise UpkeepError(f"a newer Upkeep has migrated this database ({name}); upgrade")
        if checksum != _checksum(name):
            raise UpkeepError(f"migration {name} differs from the one applied; reinstall Upkeep")
    return [name for name in MIGRATIONS if name not in applied]


def require_migrated(tx: Transaction) -> None:
    if pending := pending_migrations(tx):
        raise UpkeepError(f"{len(pending)} migrations are pending; run `upkeep migrate`")


def migrate(database: Database) -> list[str]:
    """Apply what is pending, all or nothing, and return the names."""
    with database.transaction_that_keeps_locks(role="none", lock_timeout="0") as tx:
        tx.lock("migrate")
        # IF NOT EXISTS would still demand the right to create schemas.
        if not tx.value("SELECT to_regnamespace('upkeep')"):
            tx.run("CREATE SCHEMA upkeep")
        tx.run(SQL.create_migrations_table)
        pending = pending_migrations(tx)
        for name in pending:
            tx.connection.execute(MIGRATIONS[name].read_bytes())
            tx.run(SQL.record_migration, name=name, checksum=_checksum(name))
        if role := database.settings.role:
            tx.run(SQL.grant_own_tables.format(role=identifier(role)))
    return pending


def create_app_tables(database: Database, settings: Settings) -> list[str]:
    """Create the reference tables that are missing and that the settings do not map elsewhere."""
    created = []
    with database.transaction_that_keeps_locks(role="none", lock_timeout="0") as tx:
        tx.lock("migrate")
        for name in REFERENCE:
            table = Table.reference(settings, name)
            if table.label == name and not table.exists(tx):
                tx.run(getattr(APP_TABLES, name))
                created.append(name)
    return created


def _checksum(name: str) -> str:
    # Read as text, so that a checkout with other line endings agrees.
    return hashlib.sha256(MIGRATIONS[name].read_text(encoding="utf-8").encode()).hexdigest()
