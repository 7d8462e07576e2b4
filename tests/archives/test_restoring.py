"""A restore is exact, or refused with the cause."""

import pytest
from yarl import URL

from tests.support.archives import ITEMS, access, declare, restore

TABLES = """
CREATE TABLE totals AS SELECT 0 AS total;
CREATE TABLE bills (
    id int PRIMARY KEY, code text UNIQUE, note varchar(20), amount numeric(8, 3), spare text,
    at timestamptz
);
CREATE TABLE lines (bill int REFERENCES bills, word text);
INSERT INTO bills VALUES (1, 'a', 'a long note', 1.234, NULL, '2020-01-01'),
                         (2, 'b', 'ok', 2, NULL, '2020-01-01');
INSERT INTO lines VALUES (1, 'x'), (2, 'y'), (2, 'y')"""


def trigger(body, table="bills", when="BEFORE INSERT"):
    return f"""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN {body}; RETURN NEW; END $$;
               CREATE TRIGGER meddle {when} ON {table} FOR EACH ROW EXECUTE FUNCTION meddle()"""


NO_TRIGGER = "DROP FUNCTION meddle CASCADE"
# Each with what undoes it, the cause that is named, and the bills that come back.
OBSTACLES = [
    (trigger("NEW.at = now()"), NO_TRIGGER, "would change at", []),
    (trigger("NEW.id = NEW.id + 10"), NO_TRIGGER, "would change its key", []),
    (trigger("IF NEW.id = 1 THEN RETURN NULL; END IF"), NO_TRIGGER, "or drop it", [2]),
    (trigger("UPDATE totals SET total = total + 1"), NO_TRIGGER, "write to totals", []),
    (
        trigger("UPDATE bills SET amount = amount + 1", "lines", "AFTER INSERT"),
        NO_TRIGGER,
        "bills: some of its rows may now lack their rows of lines",
        [1, 2],
    ),
    ("ALTER TABLE bills ALTER note TYPE varchar(4)", "ALTER note TYPE text", "change note", [2]),
    (
        "ALTER TABLE bills ALTER amount TYPE numeric(8, 1)",
        "ALTER amount TYPE numeric",
        "amount",
        [2],
    ),
    ("ALTER TABLE bills ALTER code TYPE int USING 0", "ALTER code TYPE text", "InvalidText", []),
    ("INSERT INTO bills (id, code) VALUES (9, 'a')", "", "constraint bills_code_key", [2, 9]),
    ("INSERT INTO bills (id, code) VALUES (1, 'z')", "", "key belongs to another row", [1, 2]),
    ("ALTER TABLE bills ADD must int NOT NULL", "DROP must", "column must", []),
    ("ALTER TABLE bills DROP note", "ADD note text", "no longer has the archived column note", []),
]


def archive_bills(app):
    app.sql(TABLES)
    lines = ITEMS | {"table": "lines", "key": "bill", "link": "bill"}
    declare(app, "tidy", table="bills", counts_from="at", related=[lines])
    before = app.sql("SELECT id, code, note, amount, at FROM bills ORDER BY id")
    assert app.run("tidy").done == 2
    return before


@pytest.mark.slow
def test_whatever_would_change_a_row_or_another_is_refused(app, upkeep):
    before = archive_bills(app)
    for obstacle, undo, cause, bills in OBSTACLES:
        app.sql(obstacle)
        printed = upkeep("archive", "restore", "tidy", "--yes", "--json")
        assert (printed.status, cause in printed.err) == (1, True), printed.err
        assert printed.json["already_there"] == {"bills": 0, "lines": 0}
        assert app.column("SELECT id FROM bills ORDER BY id") == bills
        assert (app.count("lines WHERE bill = 1"), app.value("TABLE totals")) == (0, 0)
        assert app.count("bills WHERE id = 2 AND amount <> 2") == 0
        app.sql("TRUNCATE bills, lines; UPDATE upkeep.archive_files SET restored = NULL")
        app.sql(undo if undo in ("", NO_TRIGGER) else f"ALTER TABLE bills {undo}")

    app.sql(trigger("UPDATE totals SET total = total + 1"))
    app.sql("ALTER TABLE bills DROP spare, ALTER id TYPE bigint, ADD more int NOT NULL DEFAULT 0")
    app.sql("ALTER TABLE bills RENAME TO invoices")
    app.configure(rules={"tidy": {"table": "invoices"}})
    role = app.hand_to_an_owner()
    app.sql(f"GRANT ALL ON SCHEMA upkeep TO {role}")
    app.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA upkeep TO {role}")
    app.connect_as(str(URL(app.url).with_user(role).with_password("x")))
    printed = upkeep("archive", "restore", "tidy", "--yes", "--allow-writes-to", "totals", "--json")
    assert (printed.status, printed.json["restored"]) == (0, {"invoices": 2, "lines": 3})
    assert app.sql("SELECT id, code, note, amount, at FROM invoices ORDER BY id") == before


@pytest.mark.slow
def test_a_row_that_was_restored_and_archived_again_comes_back_once_as_it_last_was(shop):
    shop.run("tidy")
    restore(shop)
    shop.sql("UPDATE orders SET note = 'changed' WHERE id = 2")
    again = restore(shop)
    assert (again.already_there, again.reasons) == ({"orders": 2, "items": 3}, set())

    shop.run("tidy")
    assert {table: len(rows) for table, rows in access(shop)[0].items()} == {
        "items": 2,
        "orders": 1,
    }
    report = restore(shop)
    assert (report.restored, report.reasons) == ({"orders": 2, "items": 3}, set())
    assert shop.row("orders", 2).note == "changed"


def test_a_renamed_rule_names_the_files_that_are_on_record(shop, upkeep):
    shop.run("tidy")
    shop.configure(rules={"tidy": None})
    declare(shop, "renamed", table="orders", counts_from="placed")
    assert "files are on record for tidy" in upkeep("archive", "restore", "renamed", "--yes").err
