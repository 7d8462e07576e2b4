"""Runs the soak. Exit status 1 if the reconciliation finds a problem."""

import argparse
import json
import sys
import time

from benchmarks.soak.bugs import BUGS
from benchmarks.soak.harness import soak

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--items", type=int, default=100_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--plant", nargs="+", choices=BUGS, default=[], help="bugs it must then find")
parser.add_argument("--status-table", action="store_true", help="dispatch from one")
parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
given = parser.parse_args()

started = time.monotonic()
outcome = soak(
    given.seed, given.items, given.faults, given.plant, in_status_table=given.status_table
)
if given.json:
    print(json.dumps(vars(outcome)))
    sys.exit(bool(outcome.problems))
print(f"{given.items} items in {time.monotonic() - started:.0f} s. Faults: {outcome.faults}")
for note, count in outcome.notes.items():
    print(f"  {note}: {count}")
for problem, count in outcome.problems.items():
    print(f"PROBLEM {problem}: {count}")
print("Reconciled with problems." if outcome.problems else "Reconciled: no problem.")
sys.exit(bool(outcome.problems))
