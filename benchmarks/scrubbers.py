"""The contestants at pseudonymizing leads."""

import json
import sys
import time
from itertools import pairwise
from statistics import quantiles

import psycopg

from orchestration.audit import Origin
from orchestration.audit.chain import seal
from orchestration.local.databases import application_database
from orchestration.retention.pseudonyms import plain_hash
from orchestration.retention.rules import pseudonymize
from orchestration.retention.runner import run_rule
from orchestration.settings import load_settings

_DUE = "protection_until < now() - interval '60 days' AND pseudonymized_at IS NULL"
_SET = "phone = NULL, notes = NULL, contact_person = 'ANONYMIZED', pseudonymized_at = now()"

settings = load_settings()
database = application_database(settings)


def upkeep() -> dict[str, float]:
    ends: list[float] = []
    origin, rule = Origin("pseudonymize_leads"), pseudonymize(settings)
    report = run_rule(database, settings, rule, origin, progress=lambda _: ends.append(time.time()))
    seal(database)
    batches = [1000 * (end - start) for start, end in pairwise(ends)]
    return {"rows": report.done, "p95": quantiles(batches, n=20)[-1] if len(batches) > 1 else 0}


def one_update() -> dict[str, float]:
    hashed = "'sha256:' || encode(sha256(convert_to(lower(btrim(email)), 'UTF8')), 'base64')"
    with psycopg.connect(database.url) as connection:
        return {
            "rows": connection.execute(
                f"UPDATE leads SET {_SET}, email = {hashed} WHERE {_DUE}"
            ).rowcount
        }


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
