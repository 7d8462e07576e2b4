"""Stores results in a few of the application's rows, for `doctor`, and rolls that back."""

from collections.abc import Callable, Iterator

from orchestration.common.redaction import describe
from orchestration.database import Database, Transaction
from orchestration.database.isolation import isolate_refusals
from orchestration.database.problems import Problem, has_error, rights_that_triggers_lack
from orchestration.database.queries import compose
from orchestration.delivery.webhooks.fitting import source_problems
from orchestration.delivery.webhooks.rows import RowChange, RowWriter, lock_rows
from orchestration.delivery.webhooks.source import Source
from orchestration.delivery.webhooks.unreadable import unreadable_problems
from orchestration.settings import Settings
from orchestration.settings.values import suggestion

_TARGETS = "SELECT DISTINCT target_workflow::text FROM {} row"
_SOME_OPEN = "SELECT id::text FROM {} row WHERE is_inside AND resolved_at IS NULL LIMIT 10"


def sweep_trial(database: Database, settings: Settings) -> Iterator[Problem]:
    """Only a real write meets a policy's WITH CHECK, or what a trigger needs."""
    with database.transaction() as tx, tx.savepoint(undo=True):
        source = Source.find(tx, settings)
        if not has_error(source_problems(tx, source)):
            yield from rights_that_triggers_lack(tx, source.table, "UPDATE")
            yield from _unknown_targets(tx, source)
            yield from unreadable_problems(tx, source)
            if (source.mapping.filter or "").strip().lower() == "false":
                fix = "write tables.dispatch_errors.filter so that it picks the rows to send"
                yield Problem("The filter picks no row", fix, "warning")
            yield from _trials(tx, source)


def _unknown_targets(tx: Transaction, source: Source) -> Iterator[Problem]:
    named = set(source.settings.dispatch.targets)
    known = tx.column(compose(_TARGETS, source.rows)) if named else []
    for target in sorted(named - set(known)):
        hint = suggestion(target, filter(None, known)) if any(known) else "check its spelling"
        text = f"No row has the target {target}, which [dispatch.targets] names"
        yield Problem(text, hint, "warning")


def _trials(tx: Transaction, source: Source) -> list[Problem]:
    rows, _ = lock_rows(tx, source, tx.column(compose(_SOME_OPEN, source.rows)), wait=False)
    ids, writer, found = list(rows), RowWriter(source), list[Problem]()
    attempts = {key: row.attempts + 1 for key, row in rows.items()}

    def deliver() -> None:
        writer.delivered(tx, attempts, tx.encoding.fit(source.settings.dispatch.resolved_by))
        if "resolved_at" in source.kept_by_upkeep and len(writer.outside(tx, ids)) < len(ids):
            text = "Delivered rows stay inside the filter, so each look for new rows reads them all"
            found.append(Problem(text, "set on_delivered so that it takes them out", "warning"))

    def fail() -> None:
        usual = {"upkeep_error": "a trial", "upkeep_status": 500, "upkeep_wait": 60}
        changes: list[RowChange] = [
            {"upkeep_id": key, "upkeep_attempts": count, **usual} for key, count in attempts.items()
        ]
        if writer.failed(tx, changes):
            text = "A failure takes a row out of the filter, which makes it a dead letter at once"
            found.append(Problem(text, "let the filter take such rows too", "warning"))

    trials: dict[str, Callable[[], None]] = {
        "result": deliver,
        "failure": fail,
        "dead letter": lambda: writer.dead(tx, ids),
    }
    for what, trial in trials.items():
        with tx.savepoint(undo=True):
            if refused := isolate_refusals(tx, [trial], lambda one: one[0]()):
                text = f"A trial of storing a {what} failed: {describe(refused[0][1])}"
                return [*found, Problem(text, "see its grants, policies and triggers")]
    return found
