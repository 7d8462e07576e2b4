"""What runs every few seconds must not read the rows that are finished."""

import pytest

from orchestration.database import Transaction
from orchestration.database.giving_way import HeldLocks
from orchestration.database.queries import compose
from orchestration.delivery.messages.delivery import has_work
from orchestration.delivery.webhooks import backlog
from orchestration.delivery.webhooks.bursts import alert_on_burst
from orchestration.delivery.webhooks.source import Source
from orchestration.health.metrics import render_metrics

FINISHED = """
INSERT INTO dispatch_errors (event_type, target_workflow, next_retry_at, resolved_at, created_at)
SELECT 'e', 't', '2025-01-01', '2025-01-01', '2025-01-01' FROM generate_series(1, 20000);
INSERT INTO upkeep.outbox (channel, kind, recipient, subject, body, summary, status)
SELECT 'mail', '', '', '', '', '', 'sent' FROM generate_series(1, 20000);
INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details, resolution)
SELECT 'dispatch', n, '', '', '', 1, '{}', 'cancelled' FROM generate_series(1, 20000) n;
INSERT INTO upkeep.audit_records (job, action, keys, settings, details)
SELECT '', '', '{}', '{}', '{}' FROM generate_series(1, 20000);
ANALYZE"""


class Explaining(Transaction):
    most_rows = 0

    def _execute(self, query, parameters, *shape):
        if "set_config" not in str(query):
            self._explain(query, parameters)
        return super()._execute(query, parameters, *shape)

    def _explain(self, query, parameters):
        query = compose(query) if isinstance(query, str) else query
        explain = compose("EXPLAIN (ANALYZE, FORMAT JSON) {}", query)
        nodes = [super()._execute(explain, parameters).fetchone()[0][0]["Plan"]]
        for node in nodes:
            nodes += node.get("Plans", [])
            read = (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node[
                "Actual Loops"
            ]
            self.most_rows = max(self.most_rows, read)


def most_rows_read(app):
    with app.database() as database, database.transaction() as plain:
        tx = Explaining(plain.connection, HeldLocks())
        source = Source.find(plain, app.settings)
        assert backlog.sweeps_needed(tx, source) == 1
        alert_on_burst(tx, source)
        has_work(tx, app.settings)
        render_metrics(tx, app.settings)
        return tx.most_rows


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.slow
def test_sensor_ticks_and_metrics_read_only_unfinished_rows(app, indexed):
    app.add_dispatches(None, 3)
    app.sql(FINISHED if indexed else f"DROP INDEX dispatch_errors_next_retry_at_idx; {FINISHED}")
    assert (most_rows_read(app) < 2000) == indexed
