import os
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from orchestration.local.postgres import is_free
from tests.support.helpers import eventually, sql
from tests.support.processes import at_once
from tests.support.stack import kill_with_children, running_stack

pytestmark = pytest.mark.xdist_group("dagster")

INSERT = """INSERT INTO dispatch_errors (event_type, target_workflow, webhook_url, next_retry_at)
            VALUES ('paid', 'test', %s, now()) RETURNING id::text"""


def test_the_demo_runs_by_itself_survives_kill_9_and_stops_on_ctrl_c(tmp_path, serve):
    with running_stack(tmp_path, os.environ, "--demo") as stack:
        checked = "SELECT details FROM upkeep.audit_records WHERE job = 'check_compliance' AND "
        results = sql(stack.database, checked + "action = 'checked' ORDER BY id")[0][0]
        assert [k for k, v in results.items() if v["severity"] == "ERROR" and not v["passed"]] == []
        eventually(lambda: "DISPATCH DEAD LETTER" in httpx.get(stack.demo).text, 180)

        def trigger():
            headers = {"Authorization": f"Bearer {stack.token}"}
            return httpx.post(
                f"{stack.api}/webhook/mx-04-dispatch-doctor", headers=headers, timeout=60
            )

        answers = at_once(*[trigger] * 6)
        assert {answer.status_code for answer in answers} == {202}
        assert len({answer.json()["runId"] for answer in answers}) == 1
        # The orders' run may be over by now, and its counts name errors even if there are none.
        log = stack.log.read_text().lower().replace(", 0 with an error", "")
        assert not any(word in log for word in ("warning", "error", "traceback"))

        def kill_everything(_):
            receiver.answer = 200
            kill_with_children(stack.process.pid)
            kill_with_children(
                int((tmp_path / ".upkeep/postgres/data/postmaster.pid").read_text().split()[0])
            )

        receiver = serve(kill_everything)
        [(key,)] = sql(stack.database, INSERT, receiver.url)
        stack.process.wait(180)

    with running_stack(tmp_path, os.environ, "--demo") as stack:
        state = (
            "SELECT attempt_count FROM dispatch_errors WHERE id = %s AND resolved_at IS NOT NULL"
        )
        [(attempts,)] = eventually(lambda: sql(stack.database, state, key), 180)
        assert attempts == 2
        assert receiver.ids == [key, key]
        assert len(sql(stack.database, "SELECT id FROM leads")) == 27
        assert (tmp_path / ".env").read_text().count("UPKEEP_PSEUDONYM_KEYS=") == 1
        children = psutil.Process(stack.process.pid).children(recursive=True)

    assert stack.process.returncode == 0
    assert [child for child in children if child.is_running() and child.status() != "zombie"] == []
    assert all(
        is_free(urlsplit(url).port) for url in (stack.ui, stack.api, stack.demo, stack.database)
    )
