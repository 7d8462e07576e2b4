import csv
from datetime import timedelta
from pathlib import Path

import pytest

from orchestration.audit import Actor, record
from tests.support.application import ago
from tests.support.shop import ADDRESS, open_shop

pytestmark = pytest.mark.usefixtures("instance")


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_export_says_what_was_due_done_late_held_and_refused(app, upkeep, serve):
    app.add_old_lead(protection_until=ago(days=60, hours=1))
    _, held, refused = (app.add_old_lead() for _ in range(3))
    app.trigger("leads", f"IF NEW.id = {refused} THEN RAISE 'no'; END IF")
    upkeep("hold", "add", "leads", held, "--reason", "case 1")
    runs = [upkeep("run", "pseudonymize_leads", "--json").json["run_id"] for _ in range(2)]
    app.add_dispatch(serve().url)
    app.add_dispatch(None)
    app.add_dispatch(serve(410).url)
    app.add_dispatch(serve(422).url)
    upkeep("run", "retry_dispatches")
    upkeep("run", "check_compliance")
    today = app.settings.today()
    app.sql("UPDATE upkeep.migrations SET applied_at = %s", ago(days=3))

    page, duties, rules, checks = upkeep(
        "audit", "export", "--from", today - timedelta(1), "--json"
    ).json

    by_day = {(row.pop("day"), row.pop("job")): list(row.values()) for row in rows(duties)}
    links = " ".join(map(app.settings.run_url, runs))
    assert by_day[str(today), "pseudonymize_leads"] == [
        "ran, and left work",
        "4",
        "2",
        "1",
        "1",
        "1",
        links,
    ]
    assert by_day[str(today), "retry_dispatches"][:6] == ["ran", "4", "1", "0", "0", "2"]
    assert by_day[str(today - timedelta(1)), "pseudonymize_leads"][0] == "did not run"
    assert '"period": "60d"' in rows(rules)[0]["settings"]
    assert {"no_pseudonymization_is_overdue", "no_row_is_on_hold"} <= {
        row["check"] for row in rows(checks) if row["failures"] == "1"
    }
    html = Path(page).read_text()
    assert all(part in html for part in ("<svg", "The audit chain holds", runs[0], "hold placed"))
    assert not any(part in html for part in ("src=", "<link", "<script"))


def test_text_stays_text_in_spreadsheet_and_page(app, upkeep):
    with app.database() as database, database.transaction() as tx:
        record(tx, Actor("=1+1", '"><script>'), "run", settings={"filter": "<script>"})
    page, duties, *_ = upkeep("audit", "export", "--from", app.settings.today(), "--json").json
    assert rows(duties)[-1]["job"] == "'=1+1"
    assert "<script>" not in Path(page).read_text()


def test_an_empty_period_says_so_and_a_backward_one_is_refused(app, upkeep):
    app.sql("UPDATE upkeep.migrations SET applied_at = '2025-01-10 12:00'")
    page, *_ = upkeep(
        "audit", "export", "--from", "2025-01-01", "--to", "2025-01-31", "--json"
    ).json
    assert "did not run on 2025-01-10 to 2025-01-31<" in Path(page).read_text()
    assert "No check ran in this period" in Path(page).read_text()
    assert upkeep("audit", "export", "--from", "2025-02-01", "--to", "2025-01-01").status == 2


@pytest.mark.slow
def test_a_row_that_was_refused_and_later_done_counts_once(app, upkeep):
    for _ in range(4):
        app.add_old_lead()
    app.trigger("leads", "RAISE 'no'")
    app.run("pseudonymize_leads")
    app.sql("ALTER TABLE leads DISABLE TRIGGER USER")
    app.run("pseudonymize_leads")
    _, duties, *_ = upkeep("audit", "export", "--from", app.settings.today(), "--json").json
    [day] = [row for row in rows(duties) if row["job"] == "pseudonymize_leads"]
    assert {name: day[name] for name in ("due", "done", "refused")} == {
        "due": "4",
        "done": "4",
        "refused": "0",
    }


@pytest.mark.slow
def test_the_page_has_the_register_and_the_record_of_processing(app, upkeep):
    open_shop(app)
    upkeep("hold", "add", "customer", 2, "--reason", "case 1")
    for address in (ADDRESS, "two@example.org"):
        upkeep("erase", address, "--yes")
    app.sql("UPDATE upkeep.requests SET due_at = %s WHERE state = 'held'", ago(days=40))
    page, *_ = upkeep("audit", "export", "--from", app.settings.today(), "--json").json
    html = Path(page).read_text()
    for part in (
        "2 requests: 1 done, 1 held.",
        f"{len(app.audited('erased') + app.audited('erased_along'))} rows erased on request",
        "yes, counted from its entry",
        'Controller</th><td class="bad">not stated',
        "1 late.",
        "keep: tax law",
        "60d, by pseudonymize_leads",
        "no rule covers: customer, orders, items, invoices, address.",
    ):
        assert part in html
    assert ADDRESS not in html
