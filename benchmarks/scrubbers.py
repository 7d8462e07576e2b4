"""The contestants at pseudonymizing and deleting leads."""

import json
import sys
import time
from statistics import quantiles
from typing import Any
from unittest.mock import patch

import psycopg

from orchestration.audit import Actor
from orchestration.audit.chain import seal
from orchestration.data_map.pseudonyms import plain_hash
from orchestration.local.databases import application_database
from orchestration.presets import all_rules
from orchestration.retention.batch import Batcher, BatchOutcome
from orchestration.retention.runner import run_rule
from orchestration.settings import load_settings

_JOB = "pseudonymize_leads"
_DUE = "protection_until < now() - interval '60 days' AND pseudonymized_at IS NULL"
_SET = "phone = NULL, notes = NULL, contact_person = 'ANONYMIZED', pseudonymized_at = now()"

settings = load_settings()
database = application_database(settings)


def upkeep() -> dict[str, float]:
    batches, take = [], Batcher.take

    def timed(*arguments: Any, **options: Any) -> BatchOutcome:
        started = time.time()
        outcome = take(*arguments, **options)
        batches.append(1000 * (time.time() - started))
        return outcome

    with patch.object(Batcher, "take", timed):
        report = run_rule(database, settings, all_rules(settings)[_JOB], Actor(_JOB))
    seal(database)
    return {"rows": report.done, "p95": quantiles(batches, n=20)[-1] if len(batches) > 1 else 0}


def one_update() -> dict[str, float]:
    hashed = "'sha256:' || encode(sha256(convert_to(lower(btrim(email)), 'UTF8')), 'base64')"
    with psycopg.connect(database.url) as connection:
        return {
            "rows": connection.execute(
                f"UPDATE leads SET {_SET}, email = {hashed} WHERE {_DUE}"
            ).rowcount
        }


def archiving() -> dict[str, float]:
    report = run_rule(database, settings, all_rules(settings)["tidy"], Actor("tidy"))
    seal(database)
    return {"rows": report.done}


def one_copy() -> dict[str, float]:
    with psycopg.connect(database.url) as connection:
        [(folder,)] = connection.execute("SHOW data_directory")
        deletion = f"DELETE FROM leads WHERE {_DUE} RETURNING *"
        return {"rows": connection.execute(f"COPY ({deletion}) TO '{folder}/../deleted'").rowcount}


def row_by_row() -> dict[str, float]:
    with psycopg.connect(database.url, autocommit=True) as connection:
        leads = connection.execute(f"SELECT id, email FROM leads WHERE {_DUE}").fetchall()
        for key, email in leads:
            connection.execute(
                f"UPDATE leads SET {_SET}, email = %s WHERE id = %s", [plain_hash(email), key]
            )
    return {"rows": len(leads)}


if __name__ == "__main__":
    started = time.time()
    result = globals()[sys.argv[1]]()
    print(json.dumps(result | {"seconds": time.time() - started}))
