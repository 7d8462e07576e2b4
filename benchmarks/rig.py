"""A scratch PostgreSQL with fsync on, and child processes that are measured by themselves."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from orchestration.database import Database
from orchestration.database.migrate import create_app_tables, migrate
from orchestration.local.postgres import EmbeddedPostgres
from orchestration.settings import Settings
from tests.support.helpers import ROOT, sql

SIGNING_SECRET = "whsec_" + "A" * 44


@dataclass
class Rig:
    folder: Path
    server: EmbeddedPostgres

    @contextmanager
    def database(self) -> Iterator[str]:
        name = f"scratch_{uuid4().hex}"
        url = self.server.ensure_database(name)
        with Database(url) as database:
            migrate(database)
            create_app_tables(database, Settings.model_construct())
        yield url
        sql(self.server.url("postgres"), f"DROP DATABASE {name} WITH (FORCE)")

    def environment(self, url: str, **settings: str) -> dict[str, str]:
        """Nothing of the developer's own settings gets in."""
        own = {k: v for k, v in os.environ.items() if not k.startswith(("UPKEEP_", "DAGSTER_"))}
        given = {"database_url": url, "live": "all", "signing_secrets": SIGNING_SECRET}
        # Upkeep destroys nothing while it sees the obligations of another database.
        given["files_url"] = str(self.folder / "files" / url.rpartition("/")[2])
        # The bare UPDATE that a rule is compared with can only write a plain hash.
        given |= {"retention__plain_hash": "true", **settings}
        paths = {"PYTHONPATH": f"{ROOT}:{ROOT / '.venv/peers'}"}
        return own | paths | {f"UPKEEP_{name.upper()}": value for name, value in given.items()}

    def start(
        self, module: str, url: str, *arguments: object, **settings: str
    ) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env=self.environment(url, **settings),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            text=True,
        )

    def measure(self, module: str, url: str, *arguments: object, **settings: str) -> Any:
        """Run a module to its end; return the JSON that it printed, and its peak memory."""
        process = self.start(module, url, *arguments, **settings)
        kilobytes = 0
        while True:
            # The peak in `rusage` would start from the size of this process.
            status = Path(f"/proc/{process.pid}/status").read_text()
            kilobytes = max([kilobytes, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=0.05)
                break
        if process.returncode:
            raise RuntimeError(f"{module} {arguments} ended with {process.returncode}")
        return json.loads(printed) | {"megabytes": kilobytes / 1024}


@contextmanager
def scratch_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="upkeep-") as folder:
        server = EmbeddedPostgres(Path(folder, "postgres"))
        server.join()
        try:
            yield Rig(Path(folder), server)
        finally:
            server.leave()


def settle(url: str) -> None:
    """So that no contestant pays for the loading of its data."""
    sql(url, "VACUUM ANALYZE")
    sql(url, "CHECKPOINT")
