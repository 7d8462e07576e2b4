"""A link is its whole foreign key, with both ends."""

import re
import tomllib

import pytest

from orchestration.common.errors import UpkeepError

HELP_DESK = """
CREATE TABLE tenants (id int PRIMARY KEY);
CREATE TABLE tickets (
    id int PRIMARY KEY, tenant_id int REFERENCES tenants, number int UNIQUE, email text,
    closed_at timestamptz, UNIQUE (tenant_id, id)
);
CREATE TABLE comments (
    id int PRIMARY KEY, tenant_id int REFERENCES tenants, ticket_id int,
    FOREIGN KEY (tenant_id, ticket_id) REFERENCES tickets (tenant_id, id) ON DELETE CASCADE
);
CREATE TABLE ratings (id int PRIMARY KEY, ticket_number int REFERENCES tickets (number));
INSERT INTO tenants VALUES (1), (2);
-- The old ticket's id is the other ticket's tenant, and its number too.
INSERT INTO tickets VALUES (2, 1, 7, 'old@example.org', '2020-01-01'), (7, 2, 2, NULL, NULL);
INSERT INTO comments VALUES (1, 1, 2), (2, 2, 7);
INSERT INTO ratings VALUES (1, 7), (2, 2)"""
RATINGS = {"table": "ratings", "link": "ticket_number", "action": "delete"}


@pytest.fixture
def desk(app):
    app.sql(HELP_DESK)
    return app


def declare(app, *related, **more):
    rule = {"table": "tickets", "counts_from": "closed_at", "period": "1y", "action": "delete"}
    app.configure(rules={"tidy": rule | {"related": [*related, RATINGS], **more}})


def comments(link):
    return {"table": "comments", "link": link, "action": "delete"}


def left(app):
    return {t: app.column(f"SELECT id FROM {t}") for t in ("tickets", "comments", "ratings")}


@pytest.mark.parametrize(
    ("link", "key"),
    [
        ("tenant_id", "id"),
        ("ticket_id", "number"),
        (["ticket_id", "tenant_id"], ["tenant_id", "id"]),
        ({"column": "tenant_id", "to": "tickets.tenant_id"}, "id"),
    ],
)
def test_only_the_old_tickets_own_rows_go(desk, link, key):
    desk.sql("ALTER TABLE tickets ALTER number SET NOT NULL, ALTER tenant_id SET NOT NULL")
    declare(desk, comments(link), key=key, archive="archive")
    assert desk.run("tidy").done == 1
    assert left(desk) == {"tickets": [7], "comments": [2], "ratings": [2]}


def test_the_link_that_an_error_advises_works(desk):
    declare(desk)
    with pytest.raises(UpkeepError, match="would cascade into") as refusal:
        desk.run("tidy")
    advice = tomllib.loads(re.search(r"link = .*}", str(refusal.value))[0])
    assert advice == {"link": {"column": ["tenant_id", "ticket_id"]}}
    declare(desk, comments(advice["link"]))
    desk.run("tidy")
    assert left(desk) == {"tickets": [7], "comments": [2], "ratings": [2]}


@pytest.mark.parametrize(
    ("change", "link", "cause"),
    [
        (
            "ADD moved_from int, ADD FOREIGN KEY (tenant_id, moved_from) "
            "REFERENCES tickets (tenant_id, id)",
            "tenant_id",
            "is in several foreign keys",
        ),
        ("DROP ticket_id", "tenant_id", "holds tenants.id, and not tickets.id"),
        ("DROP ticket_id", {"column": "tenant_id", "to": "tenant_id"}, "is not unique"),
        ("DROP ticket_id", ["id", "tenant_id"], "unequal numbers of columns"),
        ("DROP ticket_id", "ticket_id", "has no column ticket_id"),
        (
            "ADD number int REFERENCES tickets (number)",
            {"column": "number", "to": "id"},
            "holds tickets.number, and not tickets.id",
        ),
        ("ADD other int", {"sql": "other"}, "would cascade into"),
    ],
)
def test_a_link_that_could_reach_other_rows_is_refused(desk, change, link, cause):
    desk.sql(f"ALTER TABLE comments {change}")
    declare(desk, comments(link))
    with pytest.raises(UpkeepError, match=cause):
        desk.run("tidy")
    assert desk.count("comments") == desk.count("tickets") == 2


@pytest.mark.parametrize(("table", "row", "held"), [("comments", 1, 1), ("ratings", 2, 0)])
def test_a_hold_on_a_related_row_spares_its_own_ticket_alone(desk, upkeep, table, row, held):
    declare(desk, comments("tenant_id"))
    assert upkeep("hold", "add", table, row, "--reason", "case 1").status == 0
    report = desk.run("tidy")
    assert (report.held, report.done) == (held, 1 - held)


def test_an_erasure_follows_the_whole_key_too(desk, upkeep):
    desk.configure("""
        [map.tickets]
        identifiers = { email = "email" }
        [map.comments]
        link = { column = "tenant_id", to = "tickets" }
        on_erasure = "delete"
        [map.ratings]
        link = { column = "ticket_number", to = "tickets" }
        on_erasure = "delete"
    """)
    assert upkeep("erase", "old@example.org", "--yes").status == 0
    assert (left(desk)["comments"], left(desk)["ratings"]) == ([2], [2])


@pytest.mark.parametrize("has_the_key", ["parent", "heir"])
def test_a_key_that_only_an_heir_or_its_parent_declares_is_followed_whole(desk, has_the_key):
    desk.sql(
        f"""DROP TABLE comments;
            CREATE TABLE parent (id int PRIMARY KEY, tenant_id int, ticket_id int);
            CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (parent);
            ALTER TABLE {has_the_key} ADD FOREIGN KEY (tenant_id, ticket_id)
                REFERENCES tickets (tenant_id, id);
            INSERT INTO heir VALUES (1, 1, 2), (2, 2, 7)"""
    )
    [other] = {"parent", "heir"} - {has_the_key}
    declare(desk, comments("tenant_id") | {"table": other})
    assert (desk.run("tidy").done, desk.column("SELECT id FROM heir")) == (1, [2])


def test_columns_in_another_order_than_the_key_are_refused(desk):
    desk.sql("ALTER TABLE tickets ALTER tenant_id SET NOT NULL")
    desk.sql("CREATE TABLE notes (id int PRIMARY KEY, tenant_id int, ticket_id int)")
    notes = {"table": "notes", "link": ["ticket_id", "tenant_id"], "action": "delete"}
    declare(desk, comments("ticket_id"), notes, key=["tenant_id", "id"])
    with pytest.raises(UpkeepError, match=r"in the order of its key \(tenant_id, id\)"):
        desk.run("tidy")


@pytest.mark.slow
def test_a_link_to_a_part_of_a_unique_key_is_refused_once_it_fits_two_people(app, upkeep):
    app.sql(
        """CREATE TABLE accounts (id int PRIMARY KEY, tenant int, number int, email text,
                                  UNIQUE (tenant, number));
           CREATE TABLE visits (id int PRIMARY KEY, tenant int, number int);
           INSERT INTO accounts VALUES (1, 1, 7, 'a@example.org');
           INSERT INTO visits VALUES (1, 1, 7), (2, 2, 7)"""
    )
    visits = {"link": {"column": "number", "to": "accounts.number"}, "on_erasure": "delete"}
    app.configure(map={"accounts": {"identifiers": {"email": "email"}}, "visits": visits})
    assert upkeep("lookup", "a@example.org").status == 0
    app.sql("INSERT INTO accounts VALUES (2, 2, 7, 'b@example.org')")
    assert (
        "only a part of the key (tenant, number)" in upkeep("erase", "a@example.org", "--yes").err
    )

    whole = {"column": ["tenant", "number"], "to": ["accounts.tenant", "accounts.number"]}
    app.configure(map={"visits": {"link": whole}})
    assert upkeep("erase", "a@example.org", "--yes").status == 0
    assert app.column("SELECT id FROM visits") == [2]


def test_a_row_whose_link_fits_two_people_is_neither_handed_over_nor_erased(app):
    app.sql(
        """CREATE TABLE accounts (id int PRIMARY KEY, tenant int, number int, email text);
           CREATE TABLE visits (id int PRIMARY KEY, number int);
           INSERT INTO accounts VALUES (1, 1, 7, 'a@example.org'), (2, 2, 7, 'b@example.org'),
                                       (3, 3, 8, 'a@example.org');
           INSERT INTO visits VALUES (1, 7), (2, 8)"""
    )
    visits = {"link": {"column": "number", "to": "accounts.number"}, "on_erasure": "delete"}
    app.configure(map={"accounts": {"identifiers": {"email": "email"}}, "visits": visits})
    with app.open() as core:
        handed_over = core.privacy.access("a@example.org")[0].receipt.handed_over
        [shared] = core.privacy.erase("a@example.org").requests[0].receipt.shared
    assert [line.keys for line in handed_over if line.table == "visits"] == [["2"]]
    assert (shared.table, shared.keys, app.column("SELECT id FROM visits")) == (
        "visits",
        ["1"],
        [1],
    )
