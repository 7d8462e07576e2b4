"""What a Python program may pass to an operation."""

from datetime import datetime, timedelta
from operator import attrgetter

import pytest

from orchestration import Filter, UsageError
from tests.accounts.test_roles import operations_of

NOON = datetime.fromisoformat("2026-01-01 12:00")
MISTAKES = {
    "get: name: .* string": lambda u: u.dead_letters.get(1),
    "resolve: entries: .* DeadLetter": lambda u: u.dead_letters.resolve(["DL-1"], "cancelled"),
    "find: limit: .* 0": lambda u: u.dead_letters.find(limit=-1),
    "retry: ids: 'str'": lambda u: u.dispatches.retry("17"),
    "find: state: .* 'unfinished'": lambda u: u.requests.find(state="pending"),
    "add: request_type: .* 'erasure'": lambda u: u.requests.add("deletion", "a@example.org"),
    "retry: progress": lambda u: u.requests.retry("REQ-1a2b"),
    "undecided: .* 'omit'": lambda u: u.privacy.access("a@example.org", undecided="skip"),
    "language: .* 'de'": lambda u: u.privacy.access("a@example.org", language="fr"),
    "file: .* open for writing": lambda u: u.privacy.write_access("a@example.org", "a.zip"),
    "erase: kind": lambda u: u.privacy.erase("a@example.org", kind=["a@example.org"]),
    "erase: dry_run: Unexpected": lambda u: u.privacy.erase("a@example.org", dry_run=True),
    "frame: first: .* zero time": lambda u: u.audit.frame(NOON),
    "with a time zone": lambda _: Filter(occurred_from=NOON),
    "not negative": lambda _: Filter(older_than=timedelta(-3)),
    "as a timedelta": lambda _: Filter(older_than=3),
}


def test_a_wrong_argument_is_named_and_not_quoted(app):
    with app.open() as upkeep:
        for told, mistake in MISTAKES.items():
            with pytest.raises(UsageError, match=told) as refusal:
                mistake(upkeep)
            assert "example.org" not in str(refusal.value)
    assert app.count("upkeep.audit_records") == 0


@pytest.mark.slow
def test_every_operation_checks_its_arguments(app):
    with app.open() as upkeep:
        for name in set(operations_of(upkeep)) - {"privacy.access", "jobs.reports.folder"}:
            with pytest.raises(UsageError, match=name.rpartition(".")[2]):
                attrgetter(name)(upkeep)(unknown=1)


def test_days_keys_and_ids_may_be_given_as_a_program_has_them(app):
    key = int(app.add_lead())
    with app.open() as upkeep:
        with upkeep.acting_as("another") as other:
            hold = other.holds.place("leads", key, "case 1", until="2099-01-01")
        upkeep.holds.release(hold.id)
        records = upkeep.audit.find("leads", key)
    assert [each.action for each in records] == ["hold_placed", "hold_released"]
    assert hold.ends_at.year == 2099
