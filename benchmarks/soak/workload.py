"""The items, fed in slices so that there is work under way at every fault."""

from dataclasses import dataclass

from benchmarks import status_table
from tests.support.helpers import sql

_DISPATCHES = """
INSERT INTO dispatch_errors (id, event_type, target_workflow, webhook_url, attempt_count,
                             max_attempts, next_retry_at)
SELECT md5(%s || n)::uuid, CASE WHEN n %% 200 = 1 THEN 'spent' ELSE 'paid' END, 'billing',
       CASE WHEN n %% 200 = 0 THEN %s ELSE (%s::text[])[1 + n %% %s] END,
       CASE WHEN n %% 200 = 1 THEN 4 ELSE 1 END, 4, now()
FROM generate_series(%s::int, %s) AS n"""
_WEBHOOKS = """
INSERT INTO webhooks (id, endpoint_id, topic, body)
SELECT md5(%s || n)::uuid, CASE WHEN n %% 200 = 0 THEN 0 ELSE 1 + n %% %s END, 'billing',
       to_jsonb(CASE WHEN n %% 200 = 1 THEN 'spent' ELSE 'paid' END)
FROM generate_series(%s::int, %s) AS n"""
# Upkeep does not read this view. It lets the reconciliation read either kind of table.
_AS_THE_REFERENCE = """
DROP TABLE dispatch_errors;
CREATE VIEW dispatch_errors AS
SELECT webhooks.id, body #>> '{}' AS event_type, url AS webhook_url,
       CASE WHEN status = 'succeeded' THEN now() END AS resolved_at
FROM webhooks JOIN endpoints ON endpoints.id = endpoint_id"""
_LEADS = """
INSERT INTO leads (id, company_name, email, phone, progress_deadline, protection_until)
SELECT n, 'Company-' || n || ';', n || '@example.org', '030', '2020-01-01', '2020-01-01'
FROM generate_series(%s::int, %s) AS n"""
_ORDERS = """
INSERT INTO upkeep.orders (order_id, status, content, retry_count, workflow_id, failure_status,
                           failed_runs)
SELECT n, 'failed', '{}', CASE WHEN n %% 10 = 0 THEN 5 ELSE 0 END, 'first', 'timeout',
       '[["first", ""]]'
FROM generate_series(%s::int, %s) AS n"""

# Before a dead sweep is deleted, this notes whose it was and what it had claimed.
WITNESS = """
CREATE TABLE orphans (pid integer, last_seen timestamptz, dispatch_id text);
CREATE FUNCTION note_orphans() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO orphans SELECT OLD.run_id::integer, OLD.alive_until, unnest(claimed)
    FROM upkeep.receiver_leases WHERE sweep_id = OLD.id AND OLD.alive_until <= now();
    RETURN OLD;
END $$;
CREATE TRIGGER witness BEFORE DELETE ON upkeep.sweeps
    FOR EACH ROW EXECUTE FUNCTION note_orphans()"""

HAS_SWEPT = "SELECT true FROM pg_stat_user_tables WHERE relname = 'sweeps' AND n_tup_ins > 2"

UNFINISHED = """
SELECT what, count(*) FROM (
    SELECT 'dispatches' FROM dispatch_errors WHERE resolved_at IS NULL
      AND id::text NOT IN (SELECT item_id FROM upkeep.dead_letters WHERE is_open)
    UNION ALL SELECT 'leads' FROM leads WHERE pseudonymized_at IS NULL OR NOT protection_expired
    UNION ALL SELECT 'orders' FROM upkeep.orders WHERE status IN ('failed', 'retry_scheduled')
    UNION ALL SELECT 'restarts' FROM upkeep.order_attempts WHERE step <> 'started'
    UNION ALL SELECT channel FROM upkeep.outbox WHERE status = 'waiting'
    UNION ALL SELECT 'dead sweeps' FROM upkeep.sweeps WHERE alive_until <= now()
) unfinished (what) GROUP BY what"""


@dataclass(frozen=True)
class Workload:
    items: int
    seed: int
    healthy: list[str]
    dead: str
    in_status_table: bool

    @property
    def settings(self) -> dict[str, str]:
        count = {"sql": "CASE body #>> '{}' WHEN 'spent' THEN 4 ELSE 1 END"}
        own = status_table.settings(attempt_count=count, max_attempts={"sql": "4"})
        return own if self.in_status_table else {}

    def prepare(self, url: str) -> None:
        if self.in_status_table:
            sql(url, status_table.TABLES)
            sql(url, status_table.ENDPOINTS, [self.dead, *self.healthy])
            sql(url, _AS_THE_REFERENCE)

    @property
    def shares(self) -> dict[str, int]:
        orders, leads = self.items // 50, self.items * 18 // 100
        return {"dispatches": self.items - orders - leads, "leads": leads, "orders": orders}

    def feed(self, url: str, number: int, slices: int) -> None:
        span = {
            kind: (total * number // slices + 1, total * (number + 1) // slices)
            for kind, total in self.shares.items()
        }
        targets = self.dead, self.healthy, len(self.healthy)
        if self.in_status_table:
            sql(url, _WEBHOOKS, f"{self.seed}:", len(self.healthy), *span["dispatches"])
        else:
            sql(url, _DISPATCHES, f"{self.seed}:", *targets, *span["dispatches"])
        sql(url, _LEADS, *span["leads"])
        sql(url, _ORDERS, *span["orders"])
