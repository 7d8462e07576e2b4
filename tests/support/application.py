"""A real PostgreSQL, and a database cloned from a template for each test."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import psycopg
import tomlkit
from dagster import DagsterInstance
from dagster_postgres import DagsterPostgresStorage
from psycopg import sql
from psycopg.rows import namedtuple_row

from orchestration import Upkeep
from orchestration.audit import Actor
from orchestration.core.dead_letters import Selection
from orchestration.database import Database
from orchestration.database.migrate import create_app_tables, migrate
from orchestration.delivery.dead_letters.listing import Filter
from orchestration.health.checks import all_checks
from orchestration.local.postgres import EmbeddedPostgres
from orchestration.local.storage import dagster_instance
from orchestration.settings import Settings, load_settings

_NO_RUNS = DagsterInstance.ephemeral()


def ago(**amount):
    return datetime.now(UTC) - timedelta(**amount)


def ahead(**amount):
    return datetime.now(UTC) + timedelta(**amount)


@dataclass
class Printed:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def on_receipts(self, part, table=None):
        """The keys in one part of the printed receipts, such as `erased`."""
        lines = (line for request in self.json["requests"] for line in request["receipt"][part])
        return [key for line in lines if table in (None, line["table"]) for key in line["keys"]]

    @property
    def words(self):
        """The output without the padding of its tables."""
        return " ".join(self.out.split())


class Cluster:
    def __init__(self, folder):
        self.server = EmbeddedPostgres(folder)

    def __enter__(self):
        self.server.join()
        for setting in ("fsync", "full_page_writes"):
            self.execute(f"ALTER SYSTEM SET {setting} = off")
        self.execute("SELECT pg_reload_conf()")
        self._make_signing_in_cheap()
        with Database(self.server.ensure_database("reference")) as database:
            migrate(database)
            create_app_tables(database, Settings.model_construct())
        return self

    def __exit__(self, *_):
        self.server.leave()

    def _make_signing_in_cheap(self):
        """SCRAM would take half the time of each connection, and the tests make many."""
        password = (self.server.folder / "password").read_text()
        rules = self.server.folder / "data/pg_hba.conf"
        rules.write_text(rules.read_text().replace("scram-sha-256", "md5"))
        self.execute("SELECT pg_reload_conf()")
        self.execute(f"SET password_encryption = md5; ALTER ROLE postgres PASSWORD '{password}'")

    def execute(self, statement):
        with psycopg.connect(self.server.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def clone(self, template):
        name = f"test_{uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template} {self._fastest_copy}")
        return name

    @cached_property
    def _fastest_copy(self):
        with psycopg.connect(self.server.url("postgres")) as connection:
            return "STRATEGY file_copy" if connection.info.server_version >= 150000 else ""

    @cached_property
    def dagster_template(self):
        url = self.server.ensure_database("dagster")
        DagsterPostgresStorage(url.replace("postgresql:", "postgresql+psycopg2:"))
        return "dagster"


class Application:
    def __init__(self, cluster, monkeypatch, template="reference"):
        self.cluster = cluster
        self.name = cluster.clone(template)
        self.url = cluster.server.url(self.name)
        self._names = [self.name]
        self._monkeypatch = monkeypatch
        self._file = {"live": "all", "pseudonym_keys": "a-test-key-0123456789"}
        self._connection = self.connect(autocommit=True)
        monkeypatch.setenv("UPKEEP_DATABASE_URL", self.url)
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._connection.close()
        for name in self._names:
            self.cluster.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def configure(self, text="", **settings):
        """Adds to upkeep.toml, and loads it as the product does."""
        _merge(self._file, tomlkit.parse(text).unwrap() | settings)
        Path("upkeep.toml").write_text(tomlkit.dumps(self._file))
        self.settings = load_settings()

    def connect_as(self, url):
        self._monkeypatch.setenv("UPKEEP_DATABASE_URL", url)
        self.configure()

    @cached_property
    def dagster(self):
        self._names.append(self.cluster.clone(self.cluster.dagster_template))
        self.dagster_url = self.cluster.server.url(self._names[-1])
        self._monkeypatch.setenv("DAGSTER_POSTGRES_URL", self.dagster_url)
        self.configure()
        return dagster_instance(self.settings)

    def hand_to_an_owner(self):
        """A role that owns the database and its tables, and is no superuser. Its password is x."""
        role = f"owner_{uuid4().hex}"
        self.sql(f"CREATE ROLE {role} LOGIN CREATEROLE PASSWORD 'x'")
        self.sql(f"ALTER DATABASE {self.name} OWNER TO {role}")
        for table in self.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            self.sql(f"ALTER TABLE {table} OWNER TO {role}")
        return role

    def connect(self, **options):
        return psycopg.connect(
            self.url, row_factory=namedtuple_row, client_encoding="UTF8", **options
        )

    def database(self):
        return Database(self.settings.database_url.get_secret_value(), self.settings.database)

    def open(self, actor="operator"):
        return Upkeep(self.settings, actor=actor)

    def sql(self, statement, *parameters):
        cursor = self._connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def column(self, statement, *parameters):
        return [row[0] for row in self.sql(statement, *parameters)]

    def value(self, statement, *parameters):
        return self.column(statement, *parameters)[0]

    def count(self, rows):
        return self.value(f"SELECT count(*) FROM {rows}")

    def add(self, table, **columns):
        insert = sql.SQL(f"INSERT INTO {table} ({{}}) VALUES ({{}}) RETURNING id::text").format(
            sql.SQL(", ").join(map(sql.Identifier, columns)),
            sql.SQL(", ").join(sql.Placeholder() * len(columns)),
        )
        return self.value(insert, *columns.values())

    def row(self, table, key):
        return next(iter(self.sql(f"SELECT * FROM {table} WHERE id = %s", key)), None)

    def trigger(self, table, body, when="BEFORE UPDATE"):
        name = f"trigger_{uuid4().hex[:8]}"
        self.sql(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN {body}; RETURN coalesce(NEW, OLD); END $$;"
            f"CREATE TRIGGER {name} {when} ON {table} FOR EACH ROW EXECUTE FUNCTION {name}()"
        )

    def add_dispatch(self, url, **columns):
        usual = {
            "event_type": "paid",
            "target_workflow": "billing",
            "next_retry_at": ago(minutes=1),
        }
        return self.add("dispatch_errors", webhook_url=url, **usual | columns)

    def add_dispatches(self, url, count, target="billing", attempts=1):
        return self.column(
            "INSERT INTO dispatch_errors"
            " (event_type, target_workflow, webhook_url, attempt_count, next_retry_at, created_at)"
            " SELECT 'paid', %s, %s, %s, now(), now() - interval '1 day' + n * interval '1 ms'"
            " FROM generate_series(1, %s) n RETURNING id::text",
            *(target, url, attempts, count),
        )

    def add_lead(self, **columns):
        return self.add("leads", **{"company_name": "Sample GmbH"} | columns)

    def add_old_lead(self, **columns):
        """One that is due for pseudonymization."""
        personal = {"email": "x@example.org", "phone": "1", "contact_person": "X", "notes": "n"}
        old = {"protection_until": ago(days=70), "protection_expired": True}
        return self.add_lead(**personal | old | columns)

    def sweep(self, **options):
        """Counts by outcome."""
        with self.open(Actor("retry_dispatches", str(uuid4()))) as upkeep:
            tally = upkeep.jobs.sweeps.run(**options)
        return {how: sum(n for (_, h), n in tally.items() if h == how) for _, how in tally}

    def run(self, job, **options):
        with self.open(Actor(job, "run-1")) as upkeep:
            return upkeep.rules.run(job, **options)

    def deliver(self):
        with self.open(Actor("deliver_outbox", "run-1")) as upkeep:
            return upkeep.jobs.outbox.deliver()

    def reprocess(self, **options):
        with self.open(Actor("reprocess_orders", "run-1")) as upkeep:
            return {each.order_id: each for each in upkeep.jobs.reprocessing.run(**options)}

    def resolve(self, resolution, *ids, by="operator", notes="", customer_reason="", **wanted):
        with self.open(Actor("dlq", operator=by)) as upkeep:
            entries = upkeep.dead_letters.select(Selection(ids, Filter(**wanted)))
            return upkeep.dead_letters.resolve(entries, resolution, notes, customer_reason)

    def check(self, *names):
        """Findings by name; a skipped check has none."""
        checks = [each for each in all_checks(self.settings) if not names or each.name in names]
        with Upkeep(self.settings, actor=Actor("check_compliance"), dagster=_NO_RUNS) as upkeep:
            found, _ = upkeep.jobs.checks.run(checks)
        return {check.name: finding for check, finding in found.items()}

    def dead_letters(self):
        return self.sql("SELECT * FROM upkeep.dead_letters ORDER BY id")

    def messages(self, where="true"):
        return self.sql(f"SELECT * FROM upkeep.outbox WHERE {where} ORDER BY id")

    def events(self, kind):
        return self.column("SELECT payload FROM upkeep.events WHERE type = %s ORDER BY id", kind)

    def audited(self, action):
        """Each key, as often as it is on record with this action."""
        query = "SELECT unnest(keys) FROM upkeep.audit_records WHERE action = %s ORDER BY id"
        return self.column(query, action)


def everything_in(url):
    """The text of every row of every table."""
    with psycopg.connect(url) as connection:
        tables = connection.execute(
            "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables"
            " WHERE schemaname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1"
        ).fetchall()
        return "\n".join(
            f"{table} {row}"
            for (table,) in tables
            for (row,) in connection.execute(f"SELECT whole::text FROM {table} whole ORDER BY 1")
        )


def _merge(into, more):
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        elif value is None:
            into.pop(key, None)
        else:
            into[key] = value
