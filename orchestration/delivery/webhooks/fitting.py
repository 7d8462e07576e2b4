"""Finds where the application's tables do not fit the sweep, and notes which ones it serves."""

from collections.abc import Iterator

from orchestration.database import Queries, Table, Transaction, catalog
from orchestration.database.problems import (
    Problem,
    index_problems,
    missing_index,
    quoted,
    refuse_on_errors,
    statement_problems,
    table_problems,
)
from orchestration.database.queries import literal
from orchestration.delivery.webhooks.rows import RowWriter
from orchestration.delivery.webhooks.source import STATES, Source
from orchestration.settings import Settings

SQL = Queries(__file__)
_SECTION = "[tables.dispatch_errors]"


def checked_source(tx: Transaction, settings: Settings) -> Source:
    source = Source.find(tx, settings)
    refuse_on_errors(source_problems(tx, source))
    return source


def source_problems(tx: Transaction, source: Source) -> list[Problem]:
    problems = table_problems(tx, source.table, "SELECT", "UPDATE")
    if source.events:
        problems += table_problems(tx, source.events)
    if problems and not source.filter and "has no column" in problems[0].text:
        fix = f"set `filter` in {_SECTION}; it then needs only a key, a URL and a payload"
        problems.append(Problem("The table may mark its rows in another way", fix, "warning"))
    return problems or [*_settings_problems(tx, source), *_statement_problems(tx, source)]


def note_source(tx: Transaction, settings: Settings) -> None:
    """`upkeep.send` reads this, so that it never inserts a row that no sweep would see."""
    rows, events = (Table.reference(settings, name) for name in ("dispatch_errors", "events"))
    mapping = settings.tables.dispatch_errors
    is_reference = (
        (rows.label, events.label) == ("dispatch_errors", "events")
        and not (mapping.filter or "event_id" in mapping.absent or settings.tables.events.columns)
        and {*mapping.columns} <= {"max_attempts", "signing_secret", "webhook_url"}
    )
    tx.run(STATES.note_source, name=rows.label, is_reference=is_reference)


def _settings_problems(tx: Transaction, source: Source) -> Iterator[Problem]:
    table, settings = source.table, source.settings.dispatch
    if source.filter and not (table.has("payload") or source.events):
        fix = f'set columns.payload = "its name", or {{ sql = "…" }}, in {_SECTION}'
        yield Problem(f"Upkeep finds no payload for the rows of {table.label}", fix)
    payload = catalog.columns(tx, table).get(table.column_name("payload") or "")
    if payload and payload.base_type == "bytea":
        sql = f"convert_from({quoted(tx, payload.name)}, 'UTF8')"
        fix = f'give payload as {{ sql = "…" }} in {_SECTION}, with {sql}'
        yield Problem(f"{table.label}.{payload.name} is bytea, and a payload is text", fix)
    usual = settings.signature
    forms = [form for form in (usual, *(t.signature for t in settings.targets.values())) if form]
    has_secret = table.has("signing_secret") or (usual and usual.secret)
    for form in (form for form in forms if not (form.secret or has_secret)):
        fix = f"give it a `secret`, or set columns.signing_secret in {_SECTION}"
        yield Problem(f"The signature in {form.header} has no secret", fix)
    if source.filter and (owner := tx.value(STATES.owner_of_states)) not in (None, table.label):
        yield Problem(
            f"What Upkeep knows of deliveries is about {owner}, and not {table.label}",
            "if the table was renamed, run: UPDATE upkeep.dispatch_source SET table_name = "
            f"{literal(table.label).as_string()}; if it is another, run: "
            "DELETE FROM upkeep.dispatch_states;",
        )


def _statement_problems(tx: Transaction, source: Source) -> Iterator[Problem]:
    fix = f"check {_SECTION}" + (" and [tables.events]" if source.events else "")
    read, writer = source.query(SQL.read), RowWriter(source)
    yield from statement_problems(tx, read, "Reading dispatches", fix, ids=[], inline=0)
    for what, write in {
        "Storing a delivery": writer.delivery,
        "Storing a failure": writer.failure,
        "Storing a dead letter": writer.death,
    }.items():
        if write.update:
            yield from statement_problems(tx, write.update, what, fix, ids=[], changes="[]", by="")
    if source.filter:
        telling = source.read_by_filter(source.mapping.on_delivered) or source.filter.columns
        yield from missing_index(tx, source.table, telling)
    else:
        resolved_at = quoted(tx, source.table.column_name("resolved_at") or "")
        yield from index_problems(
            tx, source.table, "next_retry_at", f" WHERE {resolved_at} IS NULL"
        )
        yield from index_problems(tx, source.table, "created_at")
