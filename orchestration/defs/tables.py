"""The application's tables as assets, with their columns."""

from contextlib import suppress

import dagster as dg
import psycopg
from psycopg.conninfo import make_conninfo

from orchestration.database import Database, Table, catalog
from orchestration.defs.conventions import POSTGRES
from orchestration.defs.keys import asset_options, is_defined_elsewhere, rules_with_tables
from orchestration.local.databases import running_application_database_url
from orchestration.retention.rule import Rule
from orchestration.settings import Settings

_DISPATCHES = "The application's failed webhook dispatches. Each sweep reports its counts here."


def definitions(settings: Settings) -> dg.Definitions:
    tables = {
        name: (rule.table, group_of(rule), f"The application's table {rule.table.label}.")
        for rule, name in reversed(rules_with_tables(settings))  # a built-in rule's group wins
    }
    dispatches = Table.reference(settings, "dispatch_errors")
    tables["dispatch_errors"] = dispatches, "dispatches", _DISPATCHES
    schemas = _column_schemas(settings, {name: table for name, (table, *_) in tables.items()})
    specs = [
        dg.AssetSpec(
            **asset_options(settings, name, group),
            description=description,
            kinds=POSTGRES,
            metadata={"dagster/table_name": table.label, **schemas.get(name, {})},
        )
        for name, (table, group, description) in tables.items()
        if not is_defined_elsewhere(settings, name)
    ]
    return dg.Definitions(assets=specs)


def group_of(rule: Rule) -> str:
    groups = {"tables.leads": "leads", "tables.import_jobs": "imports"}
    return groups.get(rule.table.setting, "own_rules")


def _column_schemas(
    settings: Settings, tables: dict[str, Table]
) -> dict[str, dict[str, dg.TableSchema]]:
    """The definitions must load without the database, and then have no columns."""
    if not (url := running_application_database_url(settings)):
        return {}
    with (
        suppress(psycopg.Error),
        Database(make_conninfo(url, connect_timeout=2), settings.database) as database,
        database.transaction(read_only=True, statement_timeout="2s") as tx,
    ):
        columns = {name: catalog.columns(tx, table).values() for name, table in tables.items()}
        return {
            name: {"dagster/column_schema": dg.TableSchema(list(map(_column, each)))}
            for name, each in columns.items()
            if each
        }
    return {}


def _column(column: catalog.Column) -> dg.TableColumn:
    constraints = dg.TableColumnConstraints(nullable=not column.not_null)
    return dg.TableColumn(column.name, column.type, constraints=constraints)
