"""How long each page of the console takes with many dead letters and a long audit trail."""

import sys
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig, settle
from orchestration import Settings, Upkeep
from orchestration.local.postgres import is_free
from orchestration.local.storage import dagster_instance
from tests.support.console import PASSWORD, Visitor
from tests.support.helpers import eventually, free_port, sql
from tests.support.processes import started

# Every dead letter is open and has its row. The records are one second apart, so that the
# overview's charts cover all of them. The hashes are made up, since no page recomputes them.
_LOAD = """
INSERT INTO dispatch_errors (event_type, target_workflow, http_status, attempt_count, next_retry_at)
SELECT 'paid', 'target-' || mod(n, 20), 503, CASE WHEN n <= 100000 THEN 3 ELSE 1 END, now()
FROM generate_series(1, 101000) n;
INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details)
SELECT 'dispatch', id, target_workflow, (ARRAY['exhausted', 'gone'])[1 + (random() < 0.3)::integer],
       'HTTP 503 Service Unavailable', 3, '{}'
FROM dispatch_errors WHERE attempt_count = 3;
INSERT INTO upkeep.dispatch_attempts (dispatch_id, target, attempt, outcome, duration_ms, error)
SELECT item_id, target, 3, 'failed', mod(id, 500), error FROM upkeep.dead_letters;
INSERT INTO upkeep.audit_records
    (at, job, action, table_name, keys, run_id, operator, settings, details)
SELECT now() - n * interval '1 s', 'retry_dispatches',
       (ARRAY['run', 'delivered', 'delivered', 'failed'])[mod(n, 4) + 1], 'dispatch_errors',
       CASE WHEN mod(n, 4) > 0 THEN ARRAY['key-' || n] ELSE '{}' END, md5((n / 4)::text)::uuid,
       CASE WHEN mod(n, 1000) = 0 THEN 'person-' || mod(n, 7) END, '{"timeout": "2min"}', '{}'
FROM generate_series(1000000, 1, -1) n;
INSERT INTO upkeep.audit_seals SELECT id, id, sha256(id::text::bytea) FROM upkeep.audit_records;
UPDATE upkeep.audit_chain SET head_number = 1000000"""

_PAGES = (
    *("/", "/checks", "/targets", "/failing", "/failing?q=target-7"),
    *("/dead-letters", "/dead-letters?page=2000", "/dead-letters?target=target-7&cause=gone"),
    *("/dead-letters?q=unavailable", "/dead-letters?q=DL-77777", "/dead-letters/DL-50000"),
    *("/requests", "/holds", "/data-map", "/rules", "/reports", "/accounts"),
    *("/audit", "/audit?before=500", "/audit?table=dispatch_errors&key=key-999999"),
    *("/audit?by=person-3", "/audit?run=c4ca4238", "/audit?day={today}"),
    "/audit?action=failed&table=leads",
)


def pages_with_much_data(rig: Rig, rounds: int) -> Iterator[Line]:
    dagster_url, port = rig.server.ensure_database("dagster"), free_port()
    with rig.database() as url:
        sql(url, _LOAD)
        settle(url)
        settings = Settings(database_url=url, dagster_postgres_url=dagster_url, home=rig.folder)
        dagster_instance(settings).dispose()  # the overview asks it about the daemon
        with Upkeep(settings, actor="benchmark") as upkeep:
            upkeep.users.add("reader", PASSWORD, "admin", "privacy_officer")
        environment = rig.environment(url, api_token="x" * 16)
        command = [sys.executable, "-m", "orchestration", "serve", "--port", str(port)]
        options = {"env": environment | {"DAGSTER_POSTGRES_URL": dagster_url}, "cwd": rig.folder}
        with started(*command, **options), Visitor(f"http://127.0.0.1:{port}/console") as visitor:
            eventually(lambda: not is_free(port))
            visitor.sign_in("reader")
            times: dict[str, list[float]] = {page: [] for page in _PAGES}
            for page in _PAGES * rounds * 3:
                begun = time.perf_counter()
                visitor.get(page.format(today=settings.today())).raise_for_status()
                times[page].append(1000 * (time.perf_counter() - begun))
    yield from (figure(page, each, "ms") for page, each in times.items())
    yield at_most("the slowest page", max(map(median, times.values())), 300, " ms")
