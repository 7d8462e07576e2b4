"""Requests among a million people, the search for stray copies, holds, and discovery."""

import json
import sys
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig, settle
from benchmarks.scrubbing import LOAD_LEADS
from orchestration import Settings, Upkeep
from orchestration.privacy.progress import Progress
from tests.support.helpers import sql

PEOPLE = 1_000_000
_CHILDREN = {"t1": "people", "t2": "people", "t3": "people", "t4": "people", "t5": "t1"}
_CHILDREN |= {"t6": "t1", "t7": "t2", "t8": "t5", "t9": "t8"}
_MAP = {"people": {"identifiers": {"email": "email"}, "personal": {"name": "null"}}}
_MAP |= {name: {"link": "parent", "personal": {"note": "null"}} for name in _CHILDREN}
_EVENTS = {
    "1,000,000 events": """SELECT jsonb_build_object('to', 'person' || n || '@example.org',
                               'text', repeat('word ', 30)) FROM generate_series(1, 1000000) n""",
    "200 events of 1 MB": """SELECT jsonb_build_object('event', n, 'lines', (
        SELECT string_agg('person' || m || '@example.org ' || md5(m::text), ' ')
        FROM generate_series(1, 18000) m)) FROM generate_series(1, 200) n""",
}
# Each has a name, a phone number, a user name and texts, which the search looks for too.
_WITH_MUCH_TO_SEEK = """
CREATE TABLE writers AS
SELECT n AS id, 'person' || n || '@example.org' AS email, '+49 30 231' || n AS phone,
       'Given' || chr(97 + mod(n, 26)) || ' Family' || chr(97 + mod(n, 26)) AS name,
       'login_' || n AS login
FROM generate_series(12345, 12370) n;
CREATE TABLE posts AS
SELECT id * 50 + n AS id, id AS writer_id, 'I think that ' || translate(md5((id * 50 + n)::text),
       '0123456789', 'ghilmnorst') || ' is right' AS body
FROM writers, generate_series(1, 50) n;
ALTER TABLE writers ADD PRIMARY KEY (id);
ALTER TABLE posts ADD PRIMARY KEY (id), ADD FOREIGN KEY (writer_id) REFERENCES writers"""
_MAP_OF_WRITERS = {
    "writers": {
        "identifiers": {"email": "email", "phone": "phone"},
        "personal": {"name": "null", "login": "null"},
    },
    "posts": {"personal": {"body": "null"}},
}


def one_of_a_million(rig: Rig, rounds: int) -> Iterator[Line]:
    numbers = f"FROM generate_series(1, {PEOPLE}) n"
    with rig.database() as url:
        sql(
            url,
            "CREATE TABLE people AS SELECT n AS id, "
            f"'person' || n || '@example.org' AS email, 'Name' AS name {numbers}",
        )
        sql(url, "ALTER TABLE people ADD PRIMARY KEY (id)")
        for name, parent in _CHILDREN.items():
            sql(
                url,
                f"CREATE TABLE {name} AS SELECT n AS id, n AS parent, 'a note' AS note {numbers};"
                f"ALTER TABLE {name} ADD PRIMARY KEY (id), "
                f"ADD FOREIGN KEY (parent) REFERENCES {parent} NOT VALID;"
                f"CREATE INDEX ON {name} (parent)",
            )
        settle(url)
        runs = [
            rig.measure(__name__, url, "request", 500_000 + n, map=json.dumps(_MAP))
            for n in range(rounds)
        ]
    if any(run["rows"] != 10 for run in runs):
        raise RuntimeError("an erasure did not reach all ten tables")
    for what in ("access", "erasure"):
        yield at_most(f"{what} for one of 1,000,000 people", median(r[what] for r in runs), 2, " s")


def stray_copies(rig: Rig, rounds: int) -> Iterator[Line]:
    for name, events in _EVENTS.items():
        with rig.database() as url:
            sql(url, f"INSERT INTO events (payload) {events}")
            sql(url, _WITH_MUCH_TO_SEEK)
            settle(url)
            runs, scans = [], []
            for n in range(rounds):
                runs.append(
                    rig.measure(
                        __name__, url, "request", 12345 + n, map=json.dumps(_MAP_OF_WRITERS)
                    )
                )
                started = time.time()
                sql(
                    url,
                    "SELECT id FROM events WHERE payload::text ILIKE %s",
                    f"%person{12345 + n}@example.org%",
                )
                scans.append(time.time() - started)
        if not all(run["copies"] for run in runs):
            raise RuntimeError("the search missed the copies")
        search = median(run["search"] for run in runs)
        yield figure(f"{name}: the search", [run["search"] for run in runs], "s")
        yield at_most(f"{name}: over one ILIKE scan", search / median(scans), 5)
        yield at_most(f"{name}: memory", max(run["megabytes"] for run in runs), 200, " MB")


def ten_thousand_holds(rig: Rig, rounds: int) -> Iterator[Line]:
    seconds: dict[int, list[float]] = {0: [], 10_000: []}
    for holds in (*seconds,) * rounds:
        with rig.database() as url:
            sql(url, LOAD_LEADS, 200_000 + holds)
            hold = "SELECT 'leads', n * 20, 'case', 'legal' FROM generate_series(1, %s) n"
            sql(
                url,
                f"INSERT INTO upkeep.holds (table_name, row_key, reason, placed_by) {hold}",
                holds,
            )
            settle(url)
            seconds[holds].append(rig.measure("benchmarks.scrubbers", url, "upkeep")["seconds"])
            started = time.time()
            rig.start("orchestration", url, "hold", "list").communicate()
            listing = time.time() - started
    yield at_most(
        "200,000 leads, with 10,000 more on hold", median(seconds[10_000]) / median(seconds[0]), 1.2
    )
    yield figure("hold list, with 10,000 holds", [listing], "s")


def discovery(rig: Rig, rounds: int) -> Iterator[Line]:
    row = """n AS id, 'person' || n || '@example.org' AS email, '+49 30 23125 ' || n + 100 AS phone,
             'Name ' || n AS name, md5(n::text) AS code, 'Street ' || n AS street, now() AS at,
             repeat('some words ', 20) || n AS note,
             jsonb_build_object('ip', '192.0.2.' || n / 9) AS doc"""
    with rig.database() as url:
        for number in range(200):
            sql(url, f"CREATE TABLE t{number} AS SELECT {row} FROM generate_series(1, 2000) n")
        settle(url)
        seconds = []
        for _ in range(rounds):
            started = time.time()
            tables = rig.measure("orchestration", url, "discover", "--json")["tables"]
            seconds.append(time.time() - started)
    yield at_most(f"discover, {len(tables)} tables", median(seconds), 30, " s")


def request(address: str) -> dict[str, float]:
    times = [time.time()]
    with Upkeep(Settings(), actor="benchmark") as upkeep:
        upkeep.privacy.access(
            address, progress=Progress(collected=lambda: times.append(time.time()))
        )
        times.append(time.time())
        report = upkeep.privacy.erase(
            address, progress=Progress(lambda _: times.append(time.time()))
        )
    return {
        "access": times[1] - times[0],
        "erasure": times[3] - times[2],
        "search": time.time() - times[3],
        "rows": sum(line.rows for line in report.requests[0].receipt.erased),
        "copies": sum(line.rows for line in report.requests[0].receipt.not_reached),
    }


if __name__ == "__main__":
    print(json.dumps(request(f"person{sys.argv[2]}@example.org")))
