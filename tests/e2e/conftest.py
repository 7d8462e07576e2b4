import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.helpers import ROOT
from tests.support.stack import kill_with_children


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.e2e)


@pytest.fixture
def background(tmp_path):
    """Starts a program that is killed, with its children, when the test ends."""
    # A shell's background job ignores Ctrl-C, and would hand that on to the program.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ExitStack() as stack:

        def start(*command, **options):
            log = stack.enter_context((tmp_path / "services.log").open("a"))
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
            stack.callback(process.wait)
            stack.callback(kill_with_children, process.pid)
            return process

        yield start


@pytest.fixture
def installed(tmp_path):
    """The programs of an environment that has only the wheel, without extras."""
    uv, venv = Path(sys.executable).with_name("uv"), tmp_path / "venv"
    subprocess.run([uv, "build", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    subprocess.run([uv, "venv", "--python", sys.executable, venv], check=True)
    options = ["--python", venv, "--compile-bytecode", "-c", ROOT / "requirements.lock"]
    subprocess.run([uv, "pip", "install", *options, *tmp_path.glob("*.whl")], check=True)
    return venv / "bin"
