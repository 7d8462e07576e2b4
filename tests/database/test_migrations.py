import json
from uuid import uuid4

import pytest

from orchestration.common.errors import UpkeepError
from orchestration.database.migrate import MIGRATIONS, migrate
from tests.support.processes import at_once

# Databases hold these checksums. A change needs a new migration, and a new line here.
RELEASED = {
    "0001_audit": "e2cfd2f993b04fd7",
    "0002_operations": "a9122a97cc047b70",
    "0003_dispatch": "9538ab28976069bd",
    "0004_retention": "014b7a980fc860df",
    "0005_orders": "c95a560226fcec8a",
    "0006_privacy": "fa750d7a446e980f",
    "0007_delivery": "84ed50d6e68f5f8c",
    "0008_console": "b4af2811fa039600",
    "0009_checkpoint": "5c49268d718042ee",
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


def test_every_table_can_be_changed_under_a_publication_of_all_tables(app):
    app.sql("DROP SCHEMA upkeep CASCADE; CREATE PUBLICATION everything FOR ALL TABLES")
    migrated(app)
    tables = app.column("SELECT tablename FROM pg_tables WHERE schemaname = 'upkeep'")
    assert {"migrations", "sign_in_attempts", "dispatch_attempts"} < set(tables)
    for table in tables:
        app.sql(f"DELETE FROM upkeep.{table} WHERE false")
    without_identity = """SELECT relname FROM pg_class
        WHERE relnamespace = 'upkeep'::regnamespace AND relkind IN ('r', 'p')
          AND relreplident <> 'f'
          AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)"""
    assert app.column(without_identity) == []


APPEND_RECORD = """WITH new AS (
    INSERT INTO upkeep.audit_records (job, action, operator, details, keys, settings)
    VALUES ('any', %s, %s, %s, '{}', '{}') RETURNING id
) INSERT INTO upkeep.audit_unsealed TABLE new"""
BEFORE_SAFE_DEFAULTS = """
INSERT INTO upkeep.outbox (channel, kind, recipient, subject, body, summary, status, last_error)
VALUES
    ('mail', 'warning', 'a@example.org', 'Hello', 'Text', '', 'logged', 'no channel'),
    ('mail', 'warning', '', 'Hello', 'Text', '', 'logged', 'no recipient'),
    ('mail', 'erased', '', '', '', '', 'logged', 'no channel'),
    ('none', 'order_dead_letter', '', 'ORDER DEAD LETTER', E'Status: ask Erika\\nRetries: 5',
     'Order: A | Status: ask Erika | Retries: 5', 'logged', 'no channel');
INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details) VALUES
    ('order', 'A', 't', 'ask Erika', 'Erika is away', 5,
     '{"failure": {"failureReason": "Erika is away"}}');
INSERT INTO upkeep.users (name, roles, password_hash) VALUES
    ('developer', '{viewer,operator,privacy_officer,admin}', NULL),
    ('own', '{privacy_officer}', 'x'),
    ('made', '{privacy_officer}', 'x'), ('promoted', '{privacy_officer}', 'x'),
    ('reset', '{privacy_officer}', 'x');
INSERT INTO upkeep.sessions VALUES ('h', 'developer', 'link', now() + interval '1 hour');
"""


@pytest.mark.slow
def test_what_0_2_left_unsafe_is_put_right(app, monkeypatch, mailbox, instance):
    app.sql("DROP SCHEMA upkeep CASCADE; CREATE PUBLICATION everything FOR ALL TABLES")
    with monkeypatch.context() as patch:
        patch.setattr("orchestration.database.migrate.MIGRATIONS", dict([*MIGRATIONS.items()][:9]))
        migrated(app)
    app.sql(BEFORE_SAFE_DEFAULTS)
    officer, by_admin = {"roles": ["privacy_officer"]}, {"authenticated_by": "password"}
    for action, operator, details in [
        ("user_added", "root", {"user": "own", **officer}),
        (
            "roles_changed",
            "boss",
            {"user": "own", "roles": ["privacy_officer", "admin"], **by_admin},
        ),
        ("user_added", "boss", {"user": "made", **officer, **by_admin}),
        ("password_changed", "made", {"user": "made", **by_admin}),
        ("user_added", "root", {"user": "promoted", "roles": ["viewer"]}),
        ("roles_changed", "boss", {"user": "promoted", **officer, **by_admin}),
        ("user_added", "boss", {"user": "reset", **officer, **by_admin}),
        ("password_changed", "root", {"user": "reset"}),
        ("checked", None, {"no_purge_is_overdue": {"passed": False, "count": 1}}),
    ]:
        app.sql(APPEND_RECORD, action, operator, json.dumps(details))
    migrated(app)

    box = mailbox()
    app.configure(**box.settings)
    app.deliver()
    assert box.mails == []
    order, *mails = app.dead_letters()
    assert [each.cause for each in mails] == ["no_channel", "no_recipient"]
    assert app.audited("dead_lettered") == ["1", "2"]
    app.resolve("manual_retry", cause="no_channel")
    app.deliver()
    assert len(box.mails) == 1
    assert "Erika" not in order.cause + order.error + str(app.messages())
    assert app.column("TABLE upkeep.known_tables") == ["import_jobs"]
    assert app.count("upkeep.sessions") == 0
    with app.open() as upkeep:
        assert upkeep.dead_letters.get("A").failure_reason == "Erika is away"
        users = {user.name: user for user in upkeep.users.all()}
        assert upkeep.audit.verify().problems == []
    assert [name for name, user in users.items() if user.set_up_by] == ["made", "promoted"]
    assert users["developer"].roles == ["viewer"]
    assert users["developer"].disabled_at
