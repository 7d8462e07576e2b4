"""Runs the benchmarks, and prints a table. Exit status 1 if a target is missed."""

import argparse
import sys

from benchmarks import (
    ageing,
    at_once,
    console,
    draining,
    idle_stack,
    idling,
    large_schemas,
    latency,
    privacy,
    scrubbing,
)
from benchmarks.access_files import large_access_files
from benchmarks.rig import scratch_rig

PARTS = {
    "peers": draining.against_peers,
    "status": draining.from_a_status_table,
    "at-once": at_once.commit_to_request,
    "waiting": at_once.cost_of_waiting,
    "stack": idle_stack.doing_nothing,
    "busy": idle_stack.on_a_busy_machine,
    "scale": draining.at_scale,
    "payloads": draining.large_payloads,
    "lateness": latency.scheduled_retries,
    "leads": scrubbing.a_million_leads,
    "archive": scrubbing.deleting_with_an_archive,
    "neighbour": scrubbing.beside_the_application,
    "partitions": large_schemas.many_partitions,
    "tables": large_schemas.many_tables,
    "people": privacy.one_of_a_million,
    "search": privacy.stray_copies,
    "access": large_access_files,
    "holds": privacy.ten_thousand_holds,
    "discover": privacy.discovery,
    "age": ageing.ten_times_the_history,
    "start": ageing.starting_a_command,
    "console": console.pages_with_much_data,
    "night": scrubbing.a_usual_night,
    "idle": idling.five_million_finished_rows,
    "latency": latency.row_to_request,
}
ON_REQUEST = {"hour": at_once.runs_in_an_hour}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS | ON_REQUEST, default=PARTS)
parser.add_argument("--rounds", type=int, default=3)
given = parser.parse_args()

missed = False
print("| What | Median (range) | Target |\n|---|---|---|")
with scratch_rig() as rig:
    for part in given.only:
        for line in (PARTS | ON_REQUEST)[part](rig, given.rounds):
            print(f"| {' | '.join(line)} |", flush=True)
            missed |= "MISSED" in line[-1]
sys.exit(missed)
