"""What many partitions and many tables cost, beside release 0.2 in the same run."""

import json
import resource
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from uuid import uuid4

import psutil

from benchmarks.released import both_releases, environment_for
from benchmarks.results import Line, at_least, figure
from benchmarks.rig import Rig, settle
from tests.support.helpers import sql

_TABLES = 1000
_VISITS = """CREATE TABLE visits (id int, place int, at timestamptz, note text,
PRIMARY KEY (id, place)) PARTITION BY LIST (place)"""
_FILL = """INSERT INTO visits
SELECT n, {place}, now() - interval '99 days' + n * interval '1 s', 'a note'
FROM generate_series(1, 20000) n"""
# Rows that are due together lie in few partitions, or in all of them.
_PLACES = {"by time": "(n - 1) / 40", "by tenant": "mod(n, 500)"}
_RULE = {
    "table": "visits",
    "counts_from": "at",
    "period": "1d",
    "action": "scrub",
    "personal": {"note": "null"},
}
_MAP = {"people": {"identifiers": {"email": "email"}, "personal": {"name": "null"}}}
_MAP |= {f"t{n}": {"link": "person_id", "personal": {"note": "null"}} for n in range(_TABLES)}


def many_partitions(rig: Rig, rounds: int) -> Iterator[Line]:
    for how, place in _PLACES.items():
        load = partial(_load_partitions, place)
        left = "SELECT 1 FROM visits WHERE note IS NOT NULL"
        costs = _costs(rig, rounds, load, left, ["run", "tidy"], rules=json.dumps({"tidy": _RULE}))
        yield from _lines(f"20,000 rows in 500 partitions {how}", costs["in the database"])


def many_tables(rig: Rig, rounds: int) -> Iterator[Line]:
    left = f"SELECT 1 FROM t{_TABLES - 1} WHERE person_id = 3 AND note IS NOT NULL"
    command = ["erase", "person3@example.org", "--yes"]
    costs = _costs(rig, rounds, _load_tables, left, command, map=json.dumps(_MAP))
    yield from _lines("one erasure on 1,000 tables", costs["in all"])


def _lines(what: str, seconds: dict[str, list[float]]) -> Iterator[Line]:
    for who, some in seconds.items():
        yield figure(f"{what}: {who}", some, "s of CPU")
    yield at_least("cheaper than 0.2", median(seconds["0.2"]) / median(seconds["now"]), 5)


def _costs(
    rig: Rig,
    rounds: int,
    load: Callable[[str], None],
    left: str,
    command: list[str],
    **settings: str,
) -> dict[str, dict[str, list[float]]]:
    costs = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
    for who, code in [*both_releases(rig).items()] * rounds:
        url = rig.server.ensure_database(f"large_{uuid4().hex}")
        load(url)
        settle(url)
        environment = environment_for(rig, code, url, **settings)
        run = partial(
            subprocess.run, env=environment, cwd=rig.folder, check=True, stdout=subprocess.DEVNULL
        )
        run([sys.executable, "-m", "orchestration", "migrate"])
        database, own = _seconds(rig)
        run([sys.executable, "-m", "orchestration", *command])
        database_after, own_after = _seconds(rig)
        if sql(url, left):
            raise RuntimeError(f"{who} left data")
        costs["in the database"][who].append(database_after - database)
        costs["in all"][who].append(database_after - database + own_after - own)
    return costs


def _seconds(rig: Rig) -> tuple[float, float]:
    """Of the backends that have ended, and of this process's children."""
    time.sleep(1)
    pid = int((rig.server.folder / "data/postmaster.pid").read_text().split()[0])
    return sum(psutil.Process(pid).cpu_times()[:4]), sum(
        resource.getrusage(resource.RUSAGE_CHILDREN)[:2]
    )


def _load_partitions(place: str, url: str) -> None:
    parts = (f"CREATE TABLE visits_{n} PARTITION OF visits FOR VALUES IN ({n})" for n in range(500))
    sql(url, ";".join([_VISITS, *parts, _FILL.format(place=place)]))


def _load_tables(url: str) -> None:
    numbers = "FROM generate_series(1, 20) n"
    sql(url, "CREATE TABLE people (id int PRIMARY KEY, email text, name text)")
    sql(url, f"INSERT INTO people SELECT n, 'person' || n || '@example.org', 'Name' {numbers}")
    for n in range(_TABLES):
        sql(
            url,
            f"CREATE TABLE t{n} (id int PRIMARY KEY, person_id int REFERENCES people, note text);"
            f"CREATE INDEX ON t{n} (person_id); INSERT INTO t{n} SELECT n, n, 'a note' {numbers}",
        )
