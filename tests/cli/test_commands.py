import re
import socket
import subprocess
import sys

import pytest

from tests.support.application import ago
from tests.support.order_services import OwnLedger


def test_status_needs_no_dagster_and_says_how_to_go_live(app, upkeep, serve):
    app.add_dispatches(serve(503).url, 60)
    app.add_dispatch(None)
    app.configure(dispatch={"concurrency": 1})
    app.sweep()
    app.configure(live=[])
    status = upkeep("status", "--json").json
    assert status["dispatches_due"] == 60
    assert status["open_dead_letters"]["dispatch"] == 1
    assert status["pauses"][0]["target"] == "billing"
    assert 'live = ["retry_dispatches"]' in upkeep("status").out
    assert not app.settings.home.exists()


@pytest.mark.parametrize("command", ["status", "dlq list"])
@pytest.mark.slow
def test_the_commands_for_a_quick_look_load_no_large_library_that_they_do_not_need(app, command):
    run = [sys.executable, "-X", "importtime", "-m", "orchestration", *command.split()]
    imports = subprocess.run(run, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +(\w+)$", imports, re.MULTILINE))
    assert "psycopg" in loaded
    assert not loaded & {"dagster", "aiohttp", "httpx", "fastapi", "pyarrow", "phonenumbers"}


def test_a_long_table_is_cut_with_a_count_of_the_rest(app, upkeep):
    for number in range(130):
        app.add_dispatch(None, target_workflow=f"target-{number}")
    listed = upkeep("target", "list").out
    assert listed.count("target-") == 100
    assert "and 30 more" in listed
    assert len(upkeep("target", "list", "--json").json["data"]) == 130


def test_dlq_lists_shows_counts_previews_and_resolves(app, upkeep):
    app.add_dispatches(None, 2, target="[bold]x\x1b[2J")
    app.add_dispatch(None)
    app.sweep()
    listed = upkeep("dlq", "list").out
    assert ("[bold]x" in listed) is True
    assert ("\x1b" in listed) is False
    assert ("3 of 3" in listed) is True
    assert upkeep("dlq", "list", "--older-than", "1h", "--json").json == {"data": [], "total": 0}
    assert "Next: upkeep dlq resolve DL-1" in upkeep("dlq", "show", "DL-1").out
    bulk = ("dlq", "resolve", "--as", "cancelled", "--target", "billing")
    assert "Nothing was changed" in upkeep(*bulk).out
    [entry] = upkeep(*bulk, "--json").json["preview"]
    assert upkeep(*bulk, "--yes", "--json").json["resolved"] == [entry]
    again = upkeep("dlq", "resolve", entry, "--as", "escalated")
    assert again.status == 1
    assert ("already resolved: cancelled" in again.err) is True
    assert "1 cancelled" in upkeep("dlq", "stats").out


@pytest.mark.slow
@pytest.mark.usefixtures("instance")
def test_from_an_address_to_its_records_and_their_runs(app, upkeep):
    key = app.add_old_lead(protection_expired=False, progress_deadline=ago(days=99))
    app.add_old_lead(email="other@example.org")
    upkeep("run", "expire_lead_protection")
    run_id = upkeep("run", "pseudonymize_leads", "--json").json["run_id"]
    assert f"Next: upkeep audit show leads {key}" in upkeep("lookup", "X@example.org").out
    records = upkeep("audit", "show", "leads", key, "--json").json
    assert [(each["action"], each["keys"]) for each in records] == [
        ("expired", [key]),
        ("pseudonymized", [key]),
    ]
    assert records[1]["settings"]["period"] == "60d"
    assert records[1]["run_id"] == run_id
    by_run = upkeep("audit", "show", "--run", run_id, "--json").json
    assert [each["action"] for each in by_run] == ["pseudonymized", "run", "checked"]
    assert upkeep("audit", "show", "--run", run_id[:8], "--json").json == by_run
    assert "no run with the id zzz" in upkeep("audit", "show", "--run", "zzz").err
    assert "no table lead; did you mean leads?" in upkeep("audit", "show", "lead", key).err
    by_day = upkeep("audit", "show", "--day", app.settings.today(), "--limit", 5)
    assert by_day.out.count("/runs/") == 5
    assert ("more than 5" in by_day.err) is True


@pytest.mark.slow
@pytest.mark.usefixtures("instance")
def test_order_results_are_printed_for_each_order(app, upkeep, serve):
    app.configure(order_restart_url=serve().url)
    OwnLedger(app).fail("A", "first")
    assert upkeep("run", "reprocess_orders", "--json").json["orders"] == [
        {
            "orderId": "A",
            "result": "restarted",
            "newWorkflowId": "order-fulfillment-A-retry-1",
            "reason": None,
        }
    ]


@pytest.mark.usefixtures("instance")
@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("run retry_dispatch", "did you mean retry_dispatches?"),
        ("run retry_dispatches --partition 2025-01-01", "has no partitions"),
        ("run purge_import_jobs --partition 2999-01-01", "--partition must be from"),
        ("run purge_import_jobs --partition yesterday", "YYYY-MM-DD"),
        ("run purge_import_jobs --limit 0", "--limit"),
        ("run prune_history --dry-run", "takes no --dry-run"),
        ("run resolve_dead_letters", "upkeep dlq resolve"),
        ("dlq resolve --as cancelled", "name dead letters by id"),
        ("dlq list --older-than 3", "such as 12h"),
        ("dlq show \udcff", "not UTF-8"),
        ("audit show", "name a table"),
        ("audit verify --head abc", "a chain head is"),
    ],
)
def test_wrong_usage_gives_status_2(upkeep, command, told):
    printed = upkeep(*command.split())
    assert printed.status == 2
    assert (told in printed.err) is True


def test_a_message_is_not_shown_with_the_attempts_of_the_dispatch_that_has_its_id(app, upkeep):
    app.sql(
        "INSERT INTO upkeep.dispatch_attempts (dispatch_id, attempt, outcome, duration_ms)"
        " VALUES ('1', 1, 'failed', 1);"
        "INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details)"
        " SELECT unnest('{outbox,dispatch}'::text[]), '1', '', '', '', 1, '{}'"
    )
    attempts = {
        n: len(upkeep("dlq", "show", n, "--json").json["attempts"]) for n in ("DL-1", "DL-2")
    }
    assert attempts == {"DL-1": 0, "DL-2": 1}


def test_serve_names_a_taken_port(app, upkeep):
    app.configure(api_token="0123456789abcdef")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        printed = upkeep("serve", "--port", taken.getsockname()[1])
    assert printed.status == 2
    assert ("already in use" in printed.err) is True
