"""Rules with an archive in JSON Lines, and requests as the tests of archives make them."""

import io
import json
import subprocess
import zipfile
from pathlib import Path

from orchestration.local.binaries import find_binaries
from tests.support.shop import ADDRESS

ITEMS = {"table": "items", "key": "order_id", "link": "order_id", "action": "delete"}


def declare(app, job, **rule):
    usual = {"period": "1y", "action": "delete", "archive": {"url": "archive", "format": "jsonl"}}
    app.configure(rules={job: usual | rule})


def archived_text(folder="archive"):
    """Of every file, whatever its name."""
    return "".join(path.read_text() for path in Path(folder).rglob("*") if path.is_file())


def words_in_archive(folder="archive"):
    return [word for word in ("ONE", "TWO", "NEW") if word in archived_text(folder)]


def access(app, address=ADDRESS, undecided="omit"):
    """The archived rows that are handed over, by table, and the tables with undecided ones."""
    with app.open() as core:
        request, content = core.privacy.access(address, undecided=undecided)
    data = json.loads(zipfile.ZipFile(io.BytesIO(content)).read("data.json"))
    rows = {k.removesuffix(" (archived)"): v for k, v in data.items() if k.endswith("(archived)")}
    return rows, [line.table for line in request.receipt.undecided]


def erase(app, address=ADDRESS):
    with app.open() as core:
        return core.privacy.erase(address).requests[0]


def retry(app):
    with app.open() as core:
        return core.requests.retry().requests[0]


def restore(app, job="tidy", **options):
    with app.open() as core:
        return core.archives.restore(job, **options)


def back_up(app):
    subprocess.run([find_binaries() / "pg_dump", "-Fc", "-f", "backup", app.url], check=True)


def restore_backup(app):
    subprocess.run([find_binaries() / "pg_restore", "--clean", "-d", app.url, "backup"], check=True)
