"""Release 0.2, to measure against in the same run."""

import subprocess
import sys
from pathlib import Path

from benchmarks.rig import Rig
from tests.support.helpers import ROOT

_COMMIT = "ef8a8e73583c929c09000a05ac416300fab38df4"


def both_releases(rig: Rig) -> dict[str, Path]:
    """The folder with the code of each."""
    released = rig.folder / "released"
    if not released.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, released], check=True)
        subprocess.run(["git", "-C", released, "checkout", "--quiet", _COMMIT], check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", released], check=True)
    return {"0.2": released, "now": ROOT}


def environment_for(rig: Rig, code: Path, url: str, **settings: str) -> dict[str, str]:
    home = rig.folder / f"home-{url.rpartition('/')[2]}"
    environment = rig.environment(url, home=str(home), **settings) | {"PYTHONPATH": str(code)}
    del environment["UPKEEP_RETENTION__PLAIN_HASH"]  # release 0.2 does not know it
    return environment
