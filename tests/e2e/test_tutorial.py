"""The manual's tutorial, command by command, from an installed wheel and as a mere owner."""

import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import psutil
from standardwebhooks import Webhook

from tests.support.helpers import ROOT, eventually, free_port


def test_the_wheel_has_every_file_of_the_package(tmp_path):
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "build", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    files = [path for path in ROOT.glob("orchestration/**/*.*") if "__pycache__" not in path.parts]
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {str(path.relative_to(ROOT)) for path in files} <= set(wheel.namelist())


def test_from_an_empty_folder_to_a_webhook_a_rule_an_erasure_and_a_running_service(
    app, installed, serve, background, tmp_path
):
    app.sql(
        "DROP SCHEMA upkeep CASCADE; DROP TABLE leads, users, events, dispatch_errors, "
        "import_jobs, outbox_emails"
    )
    url = re.sub(r"//.*@", f"//{app.hand_to_an_owner()}:x@", app.url)
    folder = tmp_path / "empty"
    folder.mkdir()
    own = {name: value for name, value in os.environ.items() if not name.startswith("UPKEEP_")}
    options = {"cwd": folder, "env": own | {"DATABASE": url, "PATH": f"{installed}:{own['PATH']}"}}
    page = (ROOT / "docs/tutorial.md").read_text().replace("8899", str(free_port()))
    for kind, block in re.findall(r"^```(sh|text)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if kind == "sh":
            step = subprocess.run(
                ["bash", "-ec", block], capture_output=True, text=True, timeout=200, **options
            )
            assert step.returncode == 0, step.stdout + step.stderr
        else:
            assert block.strip() in step.stdout
    assert app.column("SELECT email FROM customers ORDER BY id") == [None, "two@example.org"]
    assert app.column("SELECT ip::text FROM sessions ORDER BY id") == ["192.0.2.2/32"]

    def up():
        port = free_port()
        log = tmp_path / "services.log"
        log.write_text("")
        process = background(
            installed / "upkeep", "up", "--port", free_port(), "--api-port", port, **options
        )
        eventually(
            lambda: "Upkeep is running" in log.read_text() or process.poll() is not None, 180
        )
        assert httpx.get(f"http://127.0.0.1:{port}/console", follow_redirects=True).is_success
        return process, psutil.Process(process.pid).children(recursive=True)

    # An exported variable wins over `.env`, and an edit after the start changes nothing.
    secret = options["env"]["UPKEEP_SIGNING_SECRETS"] = "whsec_" + "A" * 32
    settings, receiver = (folder / "upkeep.toml").read_text(), serve()
    process, parts = up()
    (folder / "upkeep.toml").write_text("a typo")
    key = app.add_dispatch(receiver.url)
    eventually(lambda: receiver.ids == [key], 120)
    [request] = receiver.requests
    Webhook(secret).verify(request.body, dict(request.headers))
    eventually(
        lambda: app.count("upkeep.requests WHERE type = 'erasure' AND run_id IS NOT NULL"), 120
    )
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    eventually(lambda: not any(p.is_running() and p.status() != "zombie" for p in parts))

    (folder / "upkeep.toml").write_text(settings)
    process, parts = up()
    next(part for part in parts if "grpc" in part.cmdline()).kill()
    assert process.wait(60) == 1
