import socket

import httpx
import pytest

from orchestration.local.demo import running_demo
from orchestration.presets import all_rules
from tests.support.helpers import eventually, free_port
from tests.support.servers import TOKEN, running_api


@pytest.mark.slow
def test_the_demo_has_work_for_every_job_and_starts_with_no_red_check(app):
    port = free_port()
    with (
        running_api(app) as api,
        app.database() as database,
        running_demo(database, port, api, TOKEN, app.settings.home) as settings,
    ):
        app.configure(**settings)
        assert all(found.passed for name, found in app.check().items() if "overdue" in name)
        assert app.sweep() == {"delivered": 33, "failed": 7, "dead_lettered": 3}
        assert [app.run(job).done for job in all_rules(app.settings)] == [3, 3, 3, 2, 2]
        app.reprocess()
        eventually(lambda: not app.count("upkeep.orders WHERE status = 'processing'"))
        app.reprocess()
        statuses = app.column("SELECT status FROM upkeep.orders ORDER BY order_id")
        assert statuses == ["completed"] * 3 + ["in_dlq"] * 2
        with app.open() as upkeep:
            [request] = upkeep.privacy.erase("customer1@example.org").requests
        assert {what for what, _ in request.receipt.lines} == {
            "erased",
            "kept",
            "shared",
            "referring",
            "removed",
        }
        assert (request.state, request.receipt.recipients[0].by) == ("done", "billing")
        app.deliver()
        page = httpx.get(f"http://127.0.0.1:{port}").text
    assert all(
        part in page for part in ("Reminder:", "Lead protection expired:", "ORDER DEAD LETTER")
    )


def test_a_taken_port_is_named_and_a_named_database_gets_no_demo(app, upkeep):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        printed = upkeep("dev", "--demo", "--port", port)
    assert printed.status == 2
    assert app.count("leads") == 0
    assert ("No demo" in printed.out) is True
    assert f"port {port} is taken; free it, or choose another with --port" in printed.err
