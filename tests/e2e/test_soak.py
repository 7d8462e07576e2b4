import json
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT


def soak(*options):
    command = [sys.executable, "-m", "benchmarks.soak", "--json", *options]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE).stdout)


@pytest.mark.parametrize("table", [[], ["--status-table"]], ids=["reference", "status"])
def test_a_short_soak_reconciles(table):
    outcome = soak("--seed=7", "--items=5000", "--faults=10", *table)
    assert outcome["problems"] == {}
    assert outcome["notes"]["false dead letters"] == 0
    assert outcome["notes"]["pauses"] > 0
    assert set(outcome["faults"]) > {"kill", "freeze", "restart", "drop", "flap", "expired token"}


def test_the_reconciliation_catches_planted_bugs():
    bugs = ["resolve-unsent", "send-twice", "forget-audit", "blame-rows"]
    # A fault excuses what the worker that it hits sent twice.
    # With this seed, that one sends nothing.
    problems = soak("--seed=8", "--items=2000", "--faults=1", "--plant", *bugs)["problems"]
    assert set(problems) == {
        "dispatches resolved but never accepted",
        "false dead letters",
        "repeated dispatches that no fault explains",
        "repeated mails that no fault explains",
        "mails repeated unnoticed",
        "repeated starts that no fault explains",
        "leads without exactly one record of being expired",
        "leads without exactly one record of being pseudonymized",
    }
