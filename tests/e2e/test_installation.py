import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.helpers import ROOT, eventually, free_port

BIN = Path(sys.executable).parent


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_dagsters_own_tools_work_in_the_checkouts_root(tmp_path, background):
    for name in ("pyproject.toml", "workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, name)
    for name in ("orchestration", ".venv"):
        Path(name).symlink_to(ROOT / name)
    environment = os.environ | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "VIRTUAL_ENV": str(tmp_path / ".venv"),
    }
    assert "loaded successfully" in run(BIN / "dg", "check", "defs", env=environment)
    port = free_port()
    dev = background(BIN / "dg", "dev", "--port", port, env=environment)
    query = {
        "query": "{ workspaceOrError { ... on Workspace { locationEntries { name loadStatus } } } }"
    }
    with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as client:
        eventually(
            lambda: "LOADED" in client.post(f"http://127.0.0.1:{port}/graphql", json=query).text, 90
        )
    eventually(lambda: "Nothing is waiting" in Path("services.log").read_text(), 90)
    dev.send_signal(signal.SIGINT)
    dev.wait(60)
    eventually(lambda: not Path(".upkeep/postgres/data/postmaster.pid").exists())


def test_the_manuals_component_and_asset_work_in_another_dg_project(app):
    manual = (ROOT / "docs/dagster.md").read_text().partition("## In your own Dagster")[2]
    component, _, asset = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)
    files = {
        "pyproject.toml": '[tool.dg]\ndirectory_type = "project"\nproject.root_module = "other"',
        "other/definitions.py": (
            "import pathlib, dagster as dg\n"
            "defs = dg.load_from_defs_folder(path_within_project=pathlib.Path(__file__).parent)"
        ),
        "other/__init__.py": "",
        "other/defs/__init__.py": "",
        "other/defs/upkeep/defs.yaml": component,
        "other/defs/own.py": asset,
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    environment = os.environ | {"PYTHONPATH": ".", "DAGSTER_DISABLE_TELEMETRY": "1"}
    printed = run(BIN / "dg", "launch", "--assets", "open_dead_letters", env=environment)
    assert "RUN_SUCCESS" in printed
