import base64
import hashlib
import hmac
from datetime import timedelta

import pytest

from tests.support.application import ago, ahead

MINUTE = timedelta(minutes=1)
COMPLETED, ARCHIVED = {"status": "COMPLETED"}, {"status": "ARCHIVED"}


def sha256(address):
    return "sha256:" + base64.b64encode(hashlib.sha256(address.encode()).digest()).decode()


@pytest.mark.parametrize(
    ("job", "table", "column", "days", "others", "event"),
    [
        ("warn_lead_progress", "leads", "progress_deadline", -7, {}, "LeadProgressWarningIssued"),
        ("expire_lead_protection", "leads", "progress_deadline", 0, {}, "LeadProtectionExpired"),
        ("pseudonymize_leads", "leads", "protection_until", 60, {}, "LeadsPseudonymized"),
        (
            "archive_import_jobs",
            "import_jobs",
            "ttl_expires_at",
            0,
            COMPLETED,
            "ImportJobsArchived",
        ),
        ("purge_import_jobs", "import_jobs", "archived_at", 90, ARCHIVED, "ImportJobsPurged"),
    ],
)
@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
def test_a_minute_either_side_of_the_cutoff(
    app, process_zone, zone, job, table, column, days, others, event
):
    process_zone(zone)
    app.sql(f"ALTER DATABASE {app.name} SET TimeZone = '{zone}'")
    others = others or {"company_name": "Sample", "protection_expired": None}
    due, *rest = (
        app.add(table, **others, **{column: moment})
        for moment in (ago(days=days) - MINUTE, ago(days=days) + MINUTE, None, "9999-01-01")
    )
    before = [app.row(table, key) for key in (due, *rest)]
    assert app.run(job, dry_run=True).ids == [due]
    assert app.row(table, due) == before[0]
    assert app.count("upkeep.audit_records") == 0
    assert app.run(job).ids == [due]
    assert app.run(job).due == 0
    assert app.row(table, due) != before[0]
    assert [app.row(table, key) for key in rest] == before[1:]
    assert len(app.events(event)) == 1
    assert len(app.messages()) == (column == "progress_deadline")


def test_who_is_warned(app):
    def idle_for(days, **columns):
        last = ago(days=days, minutes=1)
        return app.add_lead(
            last_activity_at=last, progress_deadline=last + timedelta(60), **columns
        )

    warned = idle_for(53, assigned_to=7)
    idle_for(10)
    idle_for(53, progress_warning_sent_at=ago(days=1))
    idle_for(53, clock_stopped_at=ago(days=1))
    idle_for(53, stage=2)
    idle_for(53, protection_expired=True)
    assert app.run("warn_lead_progress").ids == [warned]
    [event] = app.events("LeadProgressWarningIssued")
    assert event == {
        "leadId": int(warned),
        "companyName": "Sample GmbH",
        "assignedTo": 7,
        "progressDeadline": app.row("leads", warned).progress_deadline.isoformat(),
    }


@pytest.mark.parametrize("job", ["expire_lead_protection", "pseudonymize_leads"])
@pytest.mark.parametrize("spared", [{"stage": 2}, {"clock_stopped_at": ago(days=1)}])
def test_converted_and_stopped_leads_are_spared(app, job, spared):
    app.add_lead(progress_deadline=ago(days=99), protection_until=ago(days=99), **spared)
    assert app.run(job).due == 0


def test_a_later_deadline_gets_a_new_warning(app):
    key = app.add_lead(progress_deadline=ahead(days=2))
    done = []
    for days in (2, 1, 60, 5, 4):
        done.append(app.run("warn_lead_progress").done)
        app.sql(
            "UPDATE leads SET progress_deadline = %s WHERE id = %s", ahead(days=days - 0.1), key
        )
    assert done == [1, 0, 0, 0, 1]


def test_a_grace_period_holds_expiry_until_the_warning_is_old_enough(app):
    app.configure(retention={"grace": "3d"})
    old, _, _ = (
        app.add_lead(progress_deadline=ago(days=9), progress_warning_sent_at=warned)
        for warned in (ago(days=3) - MINUTE, ago(days=3) + MINUTE, None)
    )
    app.add_lead(progress_warning_sent_at=ago(days=9))
    assert app.run("expire_lead_protection").ids == [old]


def test_a_deadline_of_minus_infinity_breaks_nothing_where_it_counts_as_due(app):
    due = {"placeholder_times": "due"}
    app.configure(jobs={"warn_lead_progress": due, "expire_lead_protection": due})
    app.add_lead(progress_deadline="-infinity", last_activity_at="infinity")
    assert app.run("warn_lead_progress").done == app.run("expire_lead_protection").done == 1


def test_pseudonymization_keeps_the_companys_data(app):
    app.configure(retention={"plain_hash": True})
    kept = {"city": "Köln", "business_type": "hotel", "assigned_to": 3, "source_campaign": "fair"}
    key = app.add_old_lead(**kept)
    app.run("pseudonymize_leads")
    lead = app.row("leads", key)._asdict()
    gone = {
        "email": sha256("x@example.org"),
        "phone": None,
        "notes": None,
        "contact_person": "ANONYMIZED",
    }
    assert lead.items() >= (kept | gone | {"company_name": "Sample GmbH"}).items()
    assert app.events("LeadsPseudonymized") == [
        {"leadCount": 1, "processedAt": lead["pseudonymized_at"].isoformat()}
    ]


def test_a_lead_that_is_still_being_worked_keeps_its_contact_data(app):
    app.add_old_lead(protection_expired=False, progress_deadline=ahead(days=1))
    expired = app.add_old_lead(progress_deadline=ahead(days=1))
    assert app.run("pseudonymize_leads").ids == [expired]


def test_addresses_as_people_type_them(app):
    app.configure(retention={"plain_hash": True})
    expected = {
        "Test": "sha256:n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg=",
        "": None,
        " \t": None,
        None: None,
        " Hans@Example.ORG ": sha256("hans@example.org"),
        "a\\b@example.org": sha256("a\\b@example.org"),
        "ÄRGER@example.org": sha256("ärger@example.org"),
        "sha256:x@example.org": sha256("sha256:x@example.org"),
        sha256("done"): sha256("done"),
    }
    for address in expected:
        app.add_old_lead(email=address)
    app.run("pseudonymize_leads")
    assert app.column("SELECT email FROM leads ORDER BY id") == list(expected.values())


def test_lookup_finds_leads_under_every_key(app):
    keys = []
    for secrets in (None, "old-key-0123456789", "new-key-0123456789,old-key-0123456789"):
        app.configure(pseudonym_keys=secrets, retention={"plain_hash": not secrets})
        keys.append(app.add_old_lead())
        app.run("pseudonymize_leads")
    keys.append(app.add_lead(email="X@example.org"))
    app.add_lead(email="y@example.org")
    kind, _, digest = app.row("leads", keys[2]).email.split(":")
    wanted = hmac.digest(b"new-key-0123456789", b"x@example.org", "sha256")
    assert kind == "hmac-sha256"
    assert base64.b64decode(digest) == wanted
    with app.open() as upkeep:
        assert sorted(lead.key for lead in upkeep.privacy.look_up(" x@EXAMPLE.org")) == keys


def test_failed_and_running_imports_survive(app):
    for status in ("PENDING", "PROCESSING", "FAILED"):
        app.add(
            "import_jobs", status=status, ttl_expires_at=ago(days=400), archived_at=ago(days=400)
        )
    assert app.run("archive_import_jobs").due == app.run("purge_import_jobs").due == 0
