"""`upkeep up` is broken in one way after another, and must say so by itself."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from orchestration.local.postgres import EmbeddedPostgres
from tests.support.console import Visitor, add_user
from tests.support.helpers import eventually, free_port
from tests.support.servers import AUTHORIZED, TOKEN
from tests.support.stack import UPKEEP

pytestmark = pytest.mark.xdist_group("dagster")

SENSOR = """mutation { %s(%s) { __typename } }"""
SELECTOR = (
    'sensorSelector: {repositoryLocationName: "upkeep", repositoryName: "__repository__",'
    ' sensorName: "dispatches_due"}'
)


class Up:
    def __init__(self, app, background, slack, upkeep):
        self.slack, self.upkeep, ports = slack, upkeep, (free_port(), free_port())
        self.ui, self.api = (f"http://127.0.0.1:{port}" for port in ports)
        app.configure(
            api_token=TOKEN,
            slack_webhook_url=slack.url,
            live=["retry_dispatches"],
            dagster={"patience": "16s"},
            dispatch={"linger": "0s"},
            jobs={
                "retry_dispatches": {"schedule": "0 0 1 1 *"},
                "check_compliance": {"schedule": "0 0 1 1 *"},
            },
        )
        add_user(app, "operator", "operator")
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).with_name("sabotage"))}
        options = f"--port={ports[0]}", f"--api-port={ports[1]}"
        self.process = psutil.Process(background(UPKEEP, "up", *options, env=environment).pid)
        eventually(lambda: "Upkeep is running" in Path("services.log").read_text(), 180)

    def alerted(self, words):
        eventually(lambda: any(words in each.json["text"] for each in self.slack.requests), 120)

    def says_everywhere(self, kind, words):
        self.alerted(words)
        assert words in self.upkeep("status").out
        metrics = httpx.get(f"{self.api}/metrics", headers=AUTHORIZED).text
        assert re.search(rf'upkeep_stalled{{cause=".*{words}.*",kind="{kind}"}} 1', metrics)
        with Visitor(f"{self.api}/console") as visitor:
            visitor.sign_in("operator")
            assert words in visitor.get("/").text

    def recovers(self):
        self.alerted("UPKEEP RECOVERED")
        eventually(lambda: not list(Path(".upkeep/troubles").glob("*.slack")))
        self.slack.requests.clear()

    def ask(self, query):
        return httpx.post(f"{self.ui}/graphql", json={"query": query}).json()["data"]

    def code_server(self):
        return next(child for child in self.process.children() if "grpc" in child.cmdline())


@pytest.fixture
def start_up(app, background, serve, upkeep):
    yield lambda: Up(app, background, serve(), upkeep)
    # After a failure `up` is killed with its children, which leaves nobody to stop its server.
    EmbeddedPostgres(Path(".upkeep/postgres")).stop()


def test_it_notices_each_stall_and_its_end_and_leaves_no_child_when_killed(app, start_up, serve):
    up, receiver = start_up(), serve()

    for sabotage, words in (
        ("runs-die", "orchestration.definitions"),
        ("runs-hang", "the run launcher"),
    ):
        Path(sabotage).touch()
        key = app.add_dispatch(receiver.url)
        up.says_everywhere("launches", words)
        Path(sabotage).unlink()
        eventually(lambda key=key: key in receiver.ids, 120)
        up.recovers()

    command = up.code_server().cmdline()
    socket = Path(command[command.index("--socket") + 1])
    socket.rename(away := socket.with_name("away"))
    up.says_everywhere("ticks", "code server does not answer")
    away.rename(socket)
    up.recovers()

    found = up.ask(
        f"{{ sensorOrError({SELECTOR}) {{ ... on Sensor {{ sensorState {{ id }} }} }} }}"
    )
    up.ask(SENSOR % ("stopSensor", f'id: "{found["sensorOrError"]["sensorState"]["id"]}"'))
    key = app.add_dispatch(receiver.url, attempt_count=3)
    up.says_everywhere("due_work", "dispatches_due does not tick")
    up.ask(SENSOR % ("startSensor", SELECTOR))
    up.recovers()

    eventually(lambda: app.dead_letters() and not app.count("upkeep.sweeps"), 60)
    with Visitor(f"{up.api}/console") as visitor:
        visitor.sign_in("operator")
        visitor.confirm(
            visitor.submit("/dead-letters/preview", resolution="manual_retry", numbers=1)
        )
    [run_id] = eventually(
        lambda: app.column(
            "SELECT run_id FROM upkeep.dispatch_attempts WHERE dispatch_id = %s", key
        ),
        60,
    )
    run = up.ask(f'{{ runOrError(runId: "{run_id}") {{ ... on Run {{ tags {{ key value }} }} }} }}')
    assert {"key": "dagster/sensor_name", "value": "dispatches_due"} in run["runOrError"]["tags"]

    Path("runs-hang").touch()
    app.add_dispatch(receiver.url)
    eventually(
        lambda: any(
            "--multiprocessing-fork" in each.cmdline()
            for each in living(up.code_server().children())
        ),
        60,
    )
    postgres = psutil.Process(
        int(Path(".upkeep/postgres/data/postmaster.pid").read_text().split()[0])
    )
    family = [*up.process.children(recursive=True), postgres]
    up.process.send_signal(signal.SIGKILL)
    eventually(lambda: not living(family), 60)
    assert not socket.parent.exists()


def test_it_names_code_that_does_not_load_and_alerts_before_it_ends(start_up):
    Path("code-is-broken").touch()
    up = start_up()
    up.says_everywhere("code_location", "orchestration.definitions")
    up.code_server().kill()
    up.alerted("UPKEEP HAS STOPPED\nCause: Dagster's code server ended")
    assert up.process.wait(60) == 1


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found
