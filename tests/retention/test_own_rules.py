import pytest

from orchestration.common.errors import UpkeepError
from tests.support.application import ago

JOB = "tidy_visits"
ACTIONS = {
    "scrubbed": {"action": "scrub", "personal": {"ip": "null", "who%": "pseudonym"}},
    "updated": {"action": "update", "set": {"page": "'/closed'"}},
    "deleted": {"action": "delete"},
}


@pytest.fixture
def due(app):
    app.sql(
        "CREATE TABLE visits"
        ' (id serial PRIMARY KEY, at timestamptz, page text, ip inet, "who%" text)'
    )
    rows = [(31, "/shop/a"), (29, "/shop/a"), (31, "/home")]
    keys = [app.add("visits", at=ago(days=days), page=page, ip="192.0.2.1") for days, page in rows]
    app.sql("""UPDATE visits SET "who%" = 'a@example.org'""")
    return keys[0]


def declare(app, **rule):
    usual = {"table": "visits", "counts_from": "at", "period": "30d"}
    app.configure(rules={JOB: usual | {"filter": "page LIKE '/shop%' -- only {these}"} | rule})


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.slow
def test_a_few_lines_give_a_rule_with_dry_run_audit_and_check(app, due, action):
    declare(app, **ACTIONS[action])
    app.sql("UPDATE visits SET at = at - interval '1 day' WHERE id = %s", due)
    others = app.column("SELECT visits::text FROM visits WHERE id <> %s", due)
    assert app.check()[f"{JOB}_is_not_overdue"].ids == app.run(JOB, dry_run=True).ids == [due]
    assert app.run(JOB).ids == [due]
    assert app.run(JOB).due == 0
    assert app.audited(action) == [due]
    assert app.check()[f"{JOB}_is_not_overdue"].passed
    assert app.column("SELECT visits::text FROM visits WHERE id <> %s", due) == others


def test_an_update_that_leaves_the_row_due_is_refused(app, due):
    declare(app, action="update", set={"ip": "NULL"})
    assert list(app.run(JOB).refusals) == [due]


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        ({"filter": "pgae = ''"}, 'column "pgae" does not exist'),
        ({"counts_from": "page"}, "is text"),
    ],
)
def test_a_mistake_in_a_rule_is_named(app, due, mistake, told):
    declare(app, action="delete", **mistake)
    with pytest.raises(UpkeepError, match=told):
        app.run(JOB)


def test_an_own_rule_needs_to_be_live(app, due):
    declare(app, **ACTIONS["updated"])
    app.configure(live=[])
    with pytest.raises(UpkeepError, match="not live"):
        app.run(JOB)
