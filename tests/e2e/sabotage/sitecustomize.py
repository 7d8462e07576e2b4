"""On the path of the stack's processes. A file in their folder makes some of them fail."""

import sys
import time
from pathlib import Path

if "--multiprocessing-fork" in sys.orig_argv:  # a run
    if Path("runs-die").exists():
        sys.modules["orchestration.definitions"] = None
    while Path("runs-hang").exists():
        time.sleep(0.2)
if "grpc" in sys.orig_argv and Path("code-is-broken").exists():
    sys.modules["orchestration.definitions"] = None
