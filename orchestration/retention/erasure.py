"""Erasure on request: an address's leads, their related rows, and Upkeep's own copies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from pydantic import TypeAdapter

from orchestration.audit import Actor, record
from orchestration.database import Database, Queries, Table, Transaction, catalog
from orchestration.database.isolation import isolate_refusals
from orchestration.database.problems import refuse_on_errors, table_problems
from orchestration.dead_letters.resolution import close_recovered
from orchestration.outbox.messages import TABLE as OUTBOX
from orchestration.redaction import describe
from orchestration.retention import holds
from orchestration.retention.fingerprints import Erasure, Matcher, new_erasure
from orchestration.retention.pseudonyms import ERASED
from orchestration.retention.rules import pseudonymize, ruled_tables
from orchestration.retention.search import Mention, lead_addresses, mentions, require_address
from orchestration.retention.steps import Step, Values
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE

SQL = Queries(__file__)

# Upkeep's tables by key: those it cleans, and those whose text only their author may change.
_OWN_COPIES = {
    "outbox": "id",
    "events": "id",
    "dead_letter_history": "id",
    "idempotency_keys": "key",
}
_OWN_RECORDS = {"orders": "order_id", "holds": "id", "dead_letters": "id"}


@dataclass
class ErasureReport:
    erased: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    copies: int = 0
    not_reached: list[Mention] = field(default_factory=list)
    not_searched: list[str] = field(default_factory=list)


def erase(
    database: Database, settings: Settings, actor: Actor, address: str, *, preview: bool
) -> ErasureReport:
    require_address(address)
    with database.transaction() as tx:
        erasure = new_erasure(settings, address, actor.operator or "unknown", tx.now())
        if not preview:
            register(tx, [erasure])
            record(tx, actor, "erasure_requested", details={"erasure": erasure.id})
    return _carry_out(database, settings, actor, [erasure], preview=preview, is_new=True)


def complete_waiting(database: Database, settings: Settings, actor: Actor) -> ErasureReport:
    """Carry out the erasures that a hold, a refusal or a restored backup has left open."""
    with database.transaction(read_only=True) as tx:
        waiting = list_erasures(tx, completed_too=False)
    if not waiting:
        return ErasureReport()
    return _carry_out(database, settings, actor, waiting, preview=False, is_new=False)


def register(tx: Transaction, erasures: list[Erasure]) -> None:
    tx.run(SQL.request_erasure, erasures=TypeAdapter(list[Erasure]).dump_json(erasures).decode())


def list_erasures(tx: Transaction, *, completed_too: bool) -> list[Erasure]:
    return [Erasure(**row._asdict()) for row in tx.rows(SQL.erasures, all=completed_too)]


def _carry_out(
    database: Database,
    settings: Settings,
    actor: Actor,
    erasures: Sequence[Erasure],
    *,
    preview: bool,
    is_new: bool,
) -> ErasureReport:
    matcher, report = Matcher(settings, erasures), ErasureReport()
    rule = pseudonymize(settings)
    with database.transaction(read_only=preview) as tx:
        if not preview:
            tx.lock(holds.LOCK, shared=True)
        leads = _matching_leads(tx, settings, matcher, is_new)
        refuse_on_errors(m for step in rule.steps for m in table_problems(tx, step.table))
        in_force = holds.Holds(tx, settings)
        report.held = sorted(in_force.blocking(rule.steps) & set(leads))
        report.erased = sorted(set(leads) - set(report.held))
        copies = {
            name: [found.key for found in mentions(tx, _own_table(name, key), matcher.matches)]
            for name, key in _OWN_COPIES.items()
        }
        report.copies = sum(map(len, copies.values()))
        if not preview:
            _erase_leads(tx, rule.steps, in_force, report)
            report.copies = _erase_copies(tx, actor, rule.table, report.erased, copies)
            waiting = {each for key in (*report.held, *report.refused) for each in leads[key]}
            tx.run(SQL.complete_erasures, ids=list({each.id for each in erasures} - waiting))
            _record(tx, actor, rule.table, report, leads)
    with database.transaction(read_only=True) as tx:
        _search_the_rest(tx, settings, matcher, report, set(leads if preview else report.held))
    return report


def _matching_leads(
    tx: Transaction, settings: Settings, matcher: Matcher, is_new: bool
) -> dict[str, set[UUID]]:
    def predates(registered_at: datetime | None, erasure: Erasure) -> bool:
        # Someone who registers again after their erasure has given their data anew.
        return is_new or registered_at is None or registered_at <= erasure.requested_at

    leads = defaultdict(set)
    for identity, lead in lead_addresses(tx, settings):
        for erasure in matcher.erasures_of(identity):
            if predates(lead.registered_at, erasure):
                leads[lead.key].add(erasure.id)
    return leads


def _erase_leads(
    tx: Transaction, steps: Sequence[Step], in_force: holds.Holds, report: ErasureReport
) -> None:
    columns = {step.table.label: catalog.columns(tx, step.table) for step in steps}

    def blanks(step: Step, keys: list[str]) -> Values:
        known = columns[step.table.label]
        return {
            column: {key: f"{ERASED}{key}" if known[column].not_null else None for key in rows}
            for column, rows in step.originals(tx, keys).items()
        }

    def change(keys: Sequence[str]) -> None:
        changes = [(step, blanks(step, list(keys))) for step in steps]
        with in_force.untouched():
            for step, new in changes:
                step.apply(tx, list(keys), new)
        for step in steps:
            step.require_done(tx, list(keys))

    for key, error in isolate_refusals(tx, list(report.erased), change):
        report.erased.remove(key)
        if isinstance(error, holds.HeldRowError):
            report.held.append(key)
        else:
            report.refused[key] = describe(error)


def _erase_copies(
    tx: Transaction, actor: Actor, leads: Table, keys: list[str], copies: dict[str, list[str]]
) -> int:
    about = {"table": leads.label, "keys": keys}
    messages = tx.column(SQL.erase_messages, ids=copies["outbox"], **about)
    close_recovered(tx, actor, "outbox", OUTBOX, messages)
    return (
        len(messages)
        + tx.run(SQL.erase_events, ids=copies["events"], **about)
        + tx.run(SQL.erase_notes, ids=copies["dead_letter_history"])
        + tx.run(SQL.erase_answers, ids=copies["idempotency_keys"])
    )


def _record(
    tx: Transaction,
    actor: Actor,
    table: Table,
    report: ErasureReport,
    leads: dict[str, set[UUID]],
) -> None:
    by_action = {
        "erased": report.erased,
        "erasure_waits": report.held,
        "erasure_refused": list(report.refused),
    }
    for action, keys in by_action.items():
        if keys:
            details = {"erasures": sorted({each for key in keys for each in leads[key]})}
            record(tx, actor, action, table=table.label, keys=keys, details=details)


def _search_the_rest(
    tx: Transaction, settings: Settings, matcher: Matcher, report: ErasureReport, covered: set[str]
) -> None:
    """Name every other place with the address. `covered` are leads that the report names anyway."""
    steps = {step.table.label: step for step in pseudonymize(settings).steps}
    tables = [Table.reference(settings, name) for name in REFERENCE]
    tables += ruled_tables(settings).values()
    tables += [_own_table(name, key) for name, key in _OWN_RECORDS.items()]
    for table in {table.label: table for table in tables}.values():
        if not table.exists(tx):
            continue
        if not (catalog.can_use_schema(tx, table) and catalog.has_right(tx, table, "SELECT")):
            report.not_searched.append(table.label)
            continue
        step = steps.get(table.label)
        erasable = step.keys_linked_to(tx, list(covered)) if step else frozenset()
        report.not_reached += [
            found
            for found in mentions(tx, table, matcher.matches)
            if not (
                step and found.key in erasable and (step.deletes or found.column in step.personal)
            )
        ]


def _own_table(name: str, key: str) -> Table:
    return Table("", "upkeep", name, {"id": key})
