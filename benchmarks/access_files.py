"""The memory that a very large access file takes."""

import json
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import Line, at_most, figure
from benchmarks.rig import Rig, settle
from tests.support.helpers import sql

_NOISE = "(SELECT string_agg(sha512((n || ' ' || m)::bytea), '') FROM generate_series(1, {}) m)"
# By case, the number of rows, and what each holds.
_CASES = {
    "200,000 rows": (200_000, "repeat('word ', 40) || n, NULL"),
    "200 binary values of 1 MB": (200, f"NULL, {_NOISE.format(15_625)}"),
    "one binary value of 200 MB": (1, f"NULL, {_NOISE.format(3_125_000)}"),
}
_TABLES = """
CREATE TABLE people AS SELECT 1 AS id, 'one@example.org' AS email;
ALTER TABLE people ADD PRIMARY KEY (id);
CREATE TABLE notes (id int PRIMARY KEY, owner int REFERENCES people, body text, scan bytea);
INSERT INTO notes SELECT n, 1, {} FROM generate_series(1, {}) n"""
_MAP = {
    "people": {"identifiers": {"email": "email"}},
    "notes": {"link": "owner", "personal": {"body": "null", "scan": "null"}},
}


def large_access_files(rig: Rig, _rounds: int) -> Iterator[Line]:
    for name, (rows, content) in _CASES.items():
        with rig.database() as url:
            sql(url, _TABLES.format(content, rows))
            settle(url)
            file, started = Path(rig.folder, "access.zip"), time.time()
            command = "access", "one@example.org", "--out", file, "--json"
            run = rig.measure("orchestration", url, *command, map=json.dumps(_MAP))
            seconds = time.time() - started
        with zipfile.ZipFile(file) as written:
            is_whole = len(json.loads(written.read("data.json"))["notes"]) == rows
            size = sum(each.file_size for each in written.infolist() if "files/" in each.filename)
        file.unlink()
        if not is_whole or size != 200_000_000 * ("binary" in name):
            raise RuntimeError("the access file is incomplete")
        yield figure(f"an access file with {name}", [seconds], "s")
        yield at_most(f"an access file with {name}: memory", run["megabytes"], 300, " MB")
