"""An operator's and an auditor's way through the real Dagster UI."""

import json
import os
import re
import subprocess
from datetime import timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from orchestration import Settings
from tests.support.helpers import eventually, sql
from tests.support.stack import UPKEEP, running_stack

pytestmark = pytest.mark.xdist_group("dagster")

PATIENCE = 120_000
CHECK = "/assets/upkeep/pseudonymized_leads?view=checks&checkDetail=no_pseudonymization_is_overdue"
OVERDUE = """INSERT INTO leads (company_name, email, protection_until, protection_expired)
             VALUES ('Overdue', 'a@example.org', now() - interval '70 days', true) RETURNING id"""


@pytest.fixture
def stack(tmp_path):
    with running_stack(tmp_path, os.environ, "--demo") as running:
        yield running


@pytest.fixture
def page(stack, program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        opened = browser.new_page(base_url=stack.ui, viewport={"width": 1500, "height": 900})
        opened.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        opened.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield opened
        browser.close()


def launch(page, job, config=None):
    page.goto(f"/locations/upkeep/jobs/{job}/playground")
    expect(page.get_by_text("Errors only")).to_be_visible()
    if config:
        expect(page.locator(".CodeMirror").first).to_contain_text(next(iter(config["ops"])))
        page.locator(".CodeMirror").first.click()
        page.keyboard.press("ControlOrMeta+A")
        page.keyboard.insert_text(json.dumps(config))
    expect(page.get_by_text("No errors")).to_be_visible()
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/*")
    expect(page.get_by_text("RUN_SUCCESS")).to_be_visible()


def expect_check(page, result):
    page.goto(CHECK)
    expect(page.get_by_text("Evaluation result").locator("..")).to_contain_text(result)


def test_launch_backfill_check_resolve_and_find_the_run(stack, page):
    [(lead,)] = sql(stack.database, OVERDUE)
    launch(page, "check_compliance")
    expect_check(page, "Failed")
    launch(
        page,
        "preview_rule",
        {"ops": {"count_due_rows": {"config": {"rule": "pseudonymize_leads"}}}},
    )
    expect(page.get_by_text("would_change", exact=True)).to_be_visible()

    first, last = (Settings().today() - timedelta(days) for days in (12, 8))
    page.goto("/assets/upkeep/pseudonymized_leads")
    page.get_by_role("button", name="Materialize…").click()
    page.get_by_role("dialog").get_by_role("textbox").first.fill(f"[{first}...{last}]")
    page.keyboard.press("Tab")
    expect(page.get_by_role("dialog")).to_contain_text("5 partitions")
    expect(page.get_by_role("dialog")).not_to_contain_text("Upstream data missing")
    [(newest,)] = sql(stack.database, "SELECT max(id) FROM upkeep.audit_records")
    page.get_by_role("button", name="Launch backfill").click()
    passed = f"""SELECT FROM upkeep.audit_records WHERE id > {newest}
                 AND details -> 'no_pseudonymization_is_overdue' ->> 'passed' = 'true'"""
    eventually(lambda: sql(stack.database, f"SELECT 1 WHERE EXISTS ({passed})"), 180)
    [(pseudonymized,)] = sql(
        stack.database, "SELECT id FROM leads WHERE pseudonymized_at IS NOT NULL"
    )
    assert pseudonymized == lead

    [record] = json.loads(
        subprocess.check_output([UPKEEP, "audit", "show", "leads", str(lead), "--json"])
    )
    page.goto(record["run_url"])
    expect(page.get_by_text("Success", exact=True).first).to_be_visible()
    expect(page.get_by_text("Result: pseudonymized 1 row of leads")).to_be_visible()
    expect_check(page, "Passed")

    page.goto("/assets/upkeep/dead_letters")
    expect(page.get_by_text("DL-1 DL-2 DL-3")).to_be_visible()
    config = {"resolution": "cancelled", "operator": "tester", "ids": ["DL-2"]}
    launch(page, "resolve_dead_letters", {"ops": {"carry_out_resolution": {"config": config}}})
    assert (
        len(sql(stack.database, "SELECT id FROM dispatch_errors WHERE resolved_by = 'tester'")) == 1
    )
