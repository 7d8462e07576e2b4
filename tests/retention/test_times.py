"""Times as applications write them: placeholders for "never", and dates that last a day."""

from datetime import UTC, date, datetime

import pytest

PLACEHOLDERS = [
    "-infinity",
    "0001-01-01",
    "1753-01-01",
    "1899-12-30",
    "1900-01-01",
    "1969-12-31",
    "1970-01-01",
    "1970-01-01 00:00:01+00",
    None,
]
TIMELESS = "tidy_has_a_time_for_every_row"


def declare(app, kind, times, **more):
    app.sql(f"CREATE DOMAIN day AS date; CREATE TABLE passes (id serial PRIMARY KEY, ends {kind})")
    for each in times:
        app.add("passes", ends=each)
    rule = {"table": "passes", "counts_from": "ends", "period": "0s", "action": "delete"}
    app.configure(rules={"tidy": rule | more})


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp", "date"])
def test_a_placeholder_is_never_due_and_is_warned_of(app, kind):
    spared = [*PLACEHOLDERS, "1970-01-01 00:00+14", "1970-01-01 00:00-12"]
    declare(app, kind, ["1969-06-01", "1970-01-03", "infinity", *spared])
    assert f"such as 1970-01-01: {len(spared)} rows" in app.run("tidy", dry_run=True).notes[1]
    assert app.run("tidy").ids == ["1", "2"]
    found = app.check("tidy_is_not_overdue", TIMELESS)
    assert (found["tidy_is_not_overdue"].passed, found[TIMELESS].count) == (True, len(spared))


def test_unless_the_rule_says_otherwise(app):
    declare(app, "timestamptz", PLACEHOLDERS, placeholder_times="due")
    app.run("tidy")
    assert app.column("SELECT ends FROM passes") == [None]


def test_the_built_in_rules_spare_placeholders_too(app):
    app.add_lead(progress_deadline="0001-01-01", protection_until="1970-01-01")
    app.add("import_jobs", status="COMPLETED", ttl_expires_at="1970-01-01")
    app.add("import_jobs", status="ARCHIVED", archived_at="-infinity")
    with app.open() as upkeep:
        assert [upkeep.rules.run(rule.job).due for rule in upkeep.rules.all()] == [0] * 5
    warnings = [
        "every_protected_lead_has_a_deadline",
        "every_lead_has_a_protection_end",
        "every_completed_import_has_a_time_to_live",
        "every_archived_import_has_an_archival_time",
    ]
    assert [each.count for each in app.check(*warnings).values()] == [1] * 4


@pytest.mark.parametrize(("kind", "source"), [("day", "ends"), ("text", {"sql": "ends::date"})])
def test_a_date_lasts_to_the_end_of_its_day(app, kind, source):
    declare(app, kind, [date(2026, 3, 1)], counts_from=source)
    app.configure(timezone="America/New_York")
    assert app.run("tidy", until=datetime(2026, 3, 2, 4, 59, tzinfo=UTC)).done == 0
    assert app.run("tidy", until=datetime(2026, 3, 2, 5, 0, tzinfo=UTC)).done == 1


def test_a_lead_whose_deadline_is_today_is_warned_once_and_does_not_expire(app):
    app.sql("ALTER TABLE leads ALTER progress_deadline TYPE date")
    app.add_lead(progress_deadline=(today := app.settings.today()))
    assert [app.run("warn_lead_progress").done for _ in range(2)] == [1, 0]
    assert f"{today:%d.%m.%Y}" in app.messages()[0].body
    assert app.run("expire_lead_protection").done == 0


@pytest.mark.parametrize(
    ("kind", "last"), [("date", "5874897-12-31"), ("timestamp", "294276-12-31")]
)
def test_the_last_day_of_a_type_is_never_due_and_stops_nothing(app, kind, last):
    declare(app, kind, ["2020-01-01", last], period="1y")
    assert app.run("tidy").ids == ["1"]
    assert app.check("tidy_is_not_overdue")["tidy_is_not_overdue"].passed
