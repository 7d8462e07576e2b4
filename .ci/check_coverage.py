"""Fails if the tests reach too few lines, in all of the source or in one of the duties."""

import json
import sys
from pathlib import Path

DUTIES = [
    "delivery/webhooks",
    "delivery/pauses",
    "delivery/orders",
    "delivery/messages",
    "retention",
]
LEAST = {"orchestration/": 0.85} | {f"orchestration/{duty}/": 0.9 for duty in DUTIES}

files = json.loads(Path(sys.argv[1]).read_text())["files"]
too_low = []
for folder, least in LEAST.items():
    counts = [file["summary"] for name, file in files.items() if name.startswith(folder)]
    covered = sum(each["covered_lines"] for each in counts)
    share = covered / (covered + sum(each["missing_lines"] for each in counts))
    print(f"Coverage of {folder}: {share:.1%}, and at least {least:.0%} are needed")
    too_low.append(share < least)
sys.exit(any(too_low))
