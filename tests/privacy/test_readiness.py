"""A request is refused where it would miss data without knowing."""

from pathlib import Path

import pytest

from orchestration import ConflictError, Settings, Upkeep
from orchestration.audit import Actor

ADDRESS = "x@example.org"


def refusals(upkeep):
    return upkeep("erase", ADDRESS, "--yes").err, upkeep("access", ADDRESS, "--out", "a.zip").err


def test_a_map_that_the_jobs_have_in_code_alone(app, upkeep):
    app.add("users", email=ADDRESS)
    in_code = {"users": {"identifiers": {"email": "email"}}}
    with Upkeep(Settings(map=in_code), actor=Actor("check_compliance", "run-1")) as job:
        job.jobs.runs.record({}, {}, succeeded=True)
        assert job.privacy.erase(ADDRESS, preview=True).requests[0].receipt.erased[0].keys == ["1"]
    assert all("settings here differ" in each for each in refusals(upkeep))
    app.configure(map=in_code)
    assert upkeep("erase", ADDRESS, "--yes", "--json").on_receipts("erased") == ["1"]


def test_a_table_of_leads_that_has_been_renamed(app, upkeep):
    key = app.add_old_lead()
    app.check("no_expiry_is_overdue")
    app.sql("ALTER TABLE leads RENAME TO prospects")
    assert all("was there before, and is gone" in each for each in refusals(upkeep))
    app.configure(tables={"leads": {"table": "prospect"}})
    assert all("There is no table prospect" in each for each in refusals(upkeep))
    app.configure(tables={"leads": {"table": "prospects"}})
    assert upkeep("erase", ADDRESS, "--yes", "--json").on_receipts("erased") == [key]


def test_pseudonyms_under_a_key_that_has_been_dropped(app, upkeep):
    key = app.add_old_lead()
    app.run("pseudonymize_leads")
    old = app.row("leads", key).email.split(":")[1]
    app.configure(pseudonym_keys="another-key-0123456789")
    assert all(f"under the key {old}, which is missing" in each for each in refusals(upkeep))
    app.configure(retention={"lost_keys": [old]})
    assert upkeep("erase", ADDRESS, "--yes").status == 0


def test_a_map_that_has_been_edited_since_the_start(app):
    app.add_old_lead()
    with app.open() as started:
        app.configure(map={"users": {"identifiers": {"email": "email"}}})
        for request in (started.privacy.erase, started.privacy.access):
            with pytest.raises(ConflictError, match="edited since Upkeep was started"):
                request(ADDRESS)
        Path("upkeep.toml").write_text("a typo")
        assert started.privacy.erase(ADDRESS).requests[0].receipt.erased[0].keys == ["1"]
