import hashlib
import json
from datetime import timedelta

import psycopg
import pytest

from orchestration.audit import Actor, record
from orchestration.audit.chain import acknowledge_loss, prune_chain, seal
from orchestration.audit.records import totals
from orchestration.audit.verification import verify
from tests.support.processes import at_once

ORIGIN = Actor("job", "run")
AS_SUPERUSER = "SET session_replication_role = replica;"
CUT_TAIL = """
    DELETE FROM upkeep.audit_records WHERE id > 3;
    DELETE FROM upkeep.audit_seals WHERE number > 3;"""
REWIND = """UPDATE upkeep.audit_chain
    SET head_number = 3, head_hash = (SELECT hash FROM upkeep.audit_seals WHERE number = 3)"""


def append(database, count=1):
    for n in range(count):
        with database.transaction() as tx:
            record(tx, ORIGIN, "done", table="t", keys=[str(n), "ü"], details={"rate": 0.1})
    return seal(database)


@pytest.fixture
def database(app):
    with app.database() as connected:
        yield connected


def test_the_hash_is_as_documented(app, database):
    head = append(database)
    at = app.value(
        "SELECT to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.US')"
        " FROM upkeep.audit_records"
    )
    content = [
        "",
        1,
        1,
        f"{at}+00:00",
        "job",
        "done",
        "t",
        ["0", "ü"],
        "run",
        None,
        {},
        {"rate": 0.1},
    ]
    assert (
        head.hash == hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
    )


@pytest.mark.parametrize("table", ["audit_records", "audit_seals"])
@pytest.mark.parametrize(
    "statement", ["DELETE FROM upkeep.{}", "TRUNCATE upkeep.{}", "UPDATE upkeep.{} SET {} = 'x'"]
)
def test_it_is_append_only(app, database, table, statement):
    append(database)
    with pytest.raises(psycopg.Error, match="append-only"):
        app.sql(statement.format(table, "job" if table == "audit_records" else "hash"))


@pytest.mark.parametrize(
    ("tampering", "told"),
    [
        ("UPDATE upkeep.audit_records SET keys = '{9}' WHERE id = 2", "record 2 was changed"),
        (
            "UPDATE upkeep.audit_records SET at = at - interval '1 us' WHERE id = 5",
            "record 5 was changed",
        ),
        ("DELETE FROM upkeep.audit_records WHERE id = 2", "record 2 was removed"),
        (
            "DELETE FROM upkeep.audit_records WHERE id = 2;"
            "DELETE FROM upkeep.audit_seals WHERE number = 2",
            "records 2 to 2 were removed",
        ),
        (
            "UPDATE upkeep.audit_seals SET number = -number WHERE number IN (2, 3);"
            "UPDATE upkeep.audit_seals SET number = 5 + number WHERE number < 0",
            "record 2 was changed or moved",
        ),
        (CUT_TAIL, "the chain ends at 3"),
        (CUT_TAIL + REWIND, "record 5 was once the head"),
        (
            "INSERT INTO upkeep.audit_records (job, action, keys, settings, details)"
            " VALUES ('forged', 'done', '{}', '{}', '{}')",
            "outside the chain",
        ),
        (
            "UPDATE upkeep.audit_chain SET (pruned_number, pruned_hash) ="
            " (SELECT number, hash FROM upkeep.audit_seals WHERE number = 2);"
            "DELETE FROM upkeep.audit_records WHERE id < 3;"
            "DELETE FROM upkeep.audit_seals WHERE number < 3",
            "no record says they were pruned",
        ),
    ],
)
def test_tampering_is_found(app, database, tampering, told):
    head = append(database, 5)
    assert verify(database, [head]).problems == []
    app.sql(AS_SUPERUSER + tampering)
    assert told in "\n".join(verify(database, [head]).problems)
    assert app.check("audit_chain_holds")["audit_chain_holds"].passed == (REWIND in tampering)


def test_new_records_do_not_hide_a_cut_tail_but_a_known_loss_can_be_put_on_record(app, database):
    lost = append(database, 5)
    app.sql(AS_SUPERUSER + CUT_TAIL + REWIND)
    anchors = [lost, append(database, 4)]
    assert verify(database, anchors).lost_anchors == [lost]
    acknowledge_loss(database, ORIGIN, [lost], "restored a backup")
    seal(database)
    verdict = verify(database, anchors)
    assert verdict.problems == []
    assert verdict.acknowledged_losses == 1


def test_writers_do_not_wait_for_each_other_and_a_late_commit_is_sealed_later(app, database):
    with app.database() as slow, slow.transaction() as tx:
        record(tx, ORIGIN, "slow")
        assert append(database, 2).number == 2
    assert seal(database).number == 3
    assert app.column("SELECT record_id FROM upkeep.audit_seals ORDER BY number") == [2, 3, 1]
    assert verify(database).problems == []


def test_sealing_and_verifying_at_once(app):
    def work():
        with app.database() as own:
            return [verify(own, [append(own, 2)]).problems for _ in range(15)]

    assert at_once(work, work, work) == [[[]] * 15] * 3
    assert app.count("upkeep.audit_seals") == 90


def test_pruning_cuts_only_an_old_prefix_and_keeps_chain_and_counters_whole(app, database):
    heads = []
    for days in (30, 20, 1, 25):
        app.sql(
            f"ALTER TABLE upkeep.audit_records ALTER at SET DEFAULT now() - interval '{days} days'"
        )
        heads.append(append(database))
    app.sql("ALTER TABLE upkeep.audit_records ALTER at SET DEFAULT now()")
    assert [prune_chain(database, ORIGIN, timedelta(days=10)) for _ in range(2)] == [2, 0]
    verdict = verify(database, heads)
    assert verdict.problems == []
    assert verdict.records == 3
    with database.transaction() as tx:
        assert totals(tx)["job", "done"] == 8
