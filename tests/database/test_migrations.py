from uuid import uuid4

import pytest

from orchestration.database.migrate import MIGRATIONS, migrate
from orchestration.errors import UpkeepError
from tests.support.processes import at_once

# Databases hold these checksums. A change needs a new migration, and a new line here.
RELEASED = {
    "0001_audit": "e2cfd2f993b04fd7",
    "0002_operations": "a9122a97cc047b70",
    "0003_dispatch": "9538ab28976069bd",
    "0004_retention": "014b7a980fc860df",
    "0005_orders": "c95a560226fcec8a",
}


def migrated(app):
    with app.database() as database:
        return migrate(database)


def test_no_migration_was_edited(app):
    applied = dict(app.sql("SELECT name, left(checksum, 16) FROM upkeep.migrations"))
    assert {name: applied.get(name) for name in RELEASED} == RELEASED


def test_four_at_once_apply_each_migration_once(app):
    app.sql("DROP SCHEMA upkeep CASCADE")
    results = at_once(*[lambda: migrated(app)] * 4)
    assert sorted(results) == [[], [], [], list(MIGRATIONS)]


def test_app_tables_are_created_only_on_request_and_never_altered(app, upkeep):
    app.sql("DROP TABLE users; ALTER TABLE leads DROP city")
    assert upkeep("migrate", "--json").json == {"applied": [], "created_tables": []}
    assert "Created users." in upkeep("migrate", "--app-tables").out
    assert app.count("information_schema.columns WHERE column_name = 'city'") == 0


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("INSERT INTO upkeep.migrations VALUES ('9999_later', '')", "a newer Upkeep"),
        ("UPDATE upkeep.migrations SET checksum = ''", "differs from the one applied"),
    ],
)
def test_a_database_from_another_release_is_refused(app, change, told):
    app.sql(change)
    with pytest.raises(UpkeepError, match=told):
        migrated(app)


def test_commands_name_pending_migrations(app, upkeep):
    app.sql("DROP SCHEMA upkeep CASCADE")
    printed = upkeep("status")
    assert printed.status == 1
    assert "run `upkeep migrate`" in printed.err


def test_the_applications_names_never_resolve_to_upkeeps_tables(app):
    app.sql(f"ALTER DATABASE {app.name} SET search_path = upkeep, public")
    key = uuid4()
    with app.database() as database, database.transaction() as tx:
        tx.run("INSERT INTO events (id) VALUES (%(key)s)", key=key)
    assert app.column("SELECT id FROM public.events") == [key]
