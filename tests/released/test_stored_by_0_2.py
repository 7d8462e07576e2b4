"""What release 0.2 stored, in the folder 0.2, still opens."""

import json

import pytest

from orchestration.audit import Actor
from orchestration.audit.trail import TrailFilter
from orchestration.common.roles import Login
from orchestration.delivery.dead_letters.resolution import Decision

HEAD = "35:f5ceec7cd7b0d53036c0cdac57eaef6a3b475ec4478c4f40c77d940d98593faa"
TOKEN = "upk_yqEtpk8HBxmopXhySbx6F8NU-tkc4TG96yfoQaX9XX4"


@pytest.mark.slow
def test_the_chain_and_the_pseudonyms_are_whole(stored_by_0_2, upkeep):
    assert upkeep("audit", "verify", "--head", HEAD).status == 0
    [lead] = upkeep("lookup", "pseudonymized@example.org", "--json").json
    assert lead["key"] == "1"
    [record] = upkeep("audit", "show", "logins", "old-token-0123456789abcdef", "--json").json
    assert record["action"] == "deleted"


def test_requests_and_their_receipts_open(stored_by_0_2):
    with stored_by_0_2.open() as upkeep:
        proposed, held, erased, access = upkeep.requests.find()
    assert (proposed.state, proposed.last("proposed").by) == ("proposed", proposed.requested_by)
    assert (held.due_on - held.requested_at.date()).days == 31
    assert [each.state for each in (held, erased, access)] == ["held", "done", "done"]
    assert {line.table for line in erased.receipt.erased} >= {"customer", "orders", "visits"}
    assert access.receipt.handed_over[0].keys == ["2"]


def test_accounts_and_tokens_sign_in(stored_by_0_2):
    with stored_by_0_2.open() as upkeep:
        secret = upkeep.server.sign_in.with_password("officer", "released-password", "127.0.0.1")
        assert upkeep.server.sign_in.login_of_session(secret).has("privacy_officer")
        assert upkeep.server.sign_in.login_of_token(TOKEN).name.endswith("grafana")


@pytest.mark.slow
def test_the_obligations_agree_with_the_database(stored_by_0_2, upkeep):
    assert stored_by_0_2.check("obligations_are_exported")["obligations_are_exported"].passed
    [hold] = upkeep("hold", "list", "--json").json
    assert upkeep("hold", "release", hold["id"], "--json").on_receipts("erased", "customer") == [
        "4"
    ]


@pytest.mark.slow
def test_archives_in_both_formats_are_restored(stored_by_0_2, upkeep):
    def restore(job):
        return upkeep("archive", "restore", job, "--yes", "--json").json["restored"]

    assert restore("tidy_orders") == {"orders": 3, "items": 3}
    assert restore("tidy_visits") == {"visits": 2}
    assert stored_by_0_2.column("SELECT note FROM orders ORDER BY id") == [
        "=ONE note",
        "TWO note",
        None,
        "FOUR note",
    ]
    assert stored_by_0_2.value("SELECT doc::text FROM visits WHERE id = 1") == '{"price": 1.10}'


def test_free_text_that_was_on_record_or_in_an_unsent_ticket_is_kept_back(left_by_0_2, upkeep):
    app, reason = left_by_0_2, 'Erika said "no"'
    facts = json.dumps({"target": "billing", "cause": reason, "by": "operator"})
    app.sql(
        """INSERT INTO upkeep.audit_records (job, action, keys, settings, details)
           VALUES ('target', 'target_paused', '{}', '{}', %s)""",
        facts,
    )
    entry = {"kind": "order", "item_id": "A", "target": "w", "attempts": 5, "details": "{}"}
    number = app.add("upkeep.dead_letters", **entry, cause="ask Erika", error=reason)
    ticket = {"deadLetterId": f"DL-{number}", "failureStatus": "ask Erika"}
    ticket |= {"failureReason": reason, "retryCount": 5}
    message = dict.fromkeys(["recipient", "subject", "summary"], "")
    message |= {"channel": "ticket", "kind": "dead_letter_escalated", "status": "logged"}
    app.add("upkeep.outbox", **message, body=json.dumps(ticket))

    assert upkeep("migrate").status == 0
    body = app.value("SELECT body FROM upkeep.outbox WHERE channel = 'ticket'")
    harmless = {"failureStatus": "unknown", "failureReason": "its workflow failed"}
    assert json.loads(body) == ticket | harmless
    with app.open(Actor.signed_in("api", Login("grafana", "token", ["viewer"]))) as core:
        records = core.audit.find(day=app.settings.today())
        records += core.audit.search(TrailFilter(action="target_paused"), 50)
    assert [r.details["cause"] for r in records if r.action == "target_paused"] == ["by hand"] * 2


@pytest.mark.slow
def test_a_waiting_erasure_is_refused_until_discover_has_stated_the_keys(stored_by_0_2, upkeep):
    stored_by_0_2.configure(map={"customer": {"refers_to": None}, "orders": {"refers_to": None}})
    [hold] = upkeep("hold", "list", "--json").json
    assert 'refers_to = ["recipient_id"]' in upkeep("hold", "release", hold["id"]).err
    upkeep("discover", "--write")
    assert upkeep("request", "retry", "--json").on_receipts("erased", "customer") == ["4"]


def test_a_cancellation_that_was_cut_off_keeps_its_words_for_the_customer(left_by_0_2, upkeep):
    decision = {"resolution": "cancelled", "by": "operator", "notes": "Out of stock"}
    entry = {"kind": "order", "item_id": "A", "target": "w", "attempts": 5, "details": "{}"}
    entry |= {"cause": "exhausted", "error": "", "pending_decision": json.dumps(decision)}
    number = left_by_0_2.add("upkeep.dead_letters", **entry)
    assert upkeep("migrate").status == 0
    stored = left_by_0_2.row("upkeep.dead_letters", number).pending_decision
    assert Decision(**stored).customer_reason == "Out of stock"
