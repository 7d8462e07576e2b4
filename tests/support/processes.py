"""Workers that a test can kill or freeze, and calls made at once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_PRELUDE = """
from orchestration.audit import Actor
from orchestration.delivery.webhooks.fitting import checked_source
from orchestration.delivery.webhooks.sweep import sweep
from orchestration.local.databases import application_database
from orchestration.presets import all_rules
from orchestration.retention.runner import run_rule
from orchestration.settings import load_settings
settings = load_settings()
database = application_database(settings)
"""
SWEEP = """
with database.transaction() as tx:
    source = checked_source(tx, settings)
sweep(database, source, Actor("retry_dispatches", "worker"))
"""


@contextmanager
def started(*command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def worker(code):
    return started(sys.executable, "-c", _PRELUDE + code)


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))
