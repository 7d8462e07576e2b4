import io
import re
import tomllib
from pathlib import Path

import pytest

from orchestration.privacy.detectors import DETECTORS
from tests.support.application import everything_in
from tests.support.requests import A, B, erase, handed_over, ids, values
from tests.support.shop import TABLES

SCHEMAS = sorted(Path(__file__).with_name("schemas").glob("*.sql"))


@pytest.fixture
def empty(app):
    app.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return app


@pytest.mark.parametrize(
    ("schema", "address"),
    [(SCHEMAS[0], "patient3@example.org"), (SCHEMAS[1], "user3@example.org")],
    ids=["praxis", "saas"],
)
@pytest.mark.slow
def test_the_draft_works_as_it_is_and_shows_no_value(empty, upkeep, schema, address):
    empty.sql(schema.read_text())
    before = everything_in(empty.url)
    printed = upkeep("discover")
    assert upkeep("discover", "--yes").status == 0
    assert everything_in(empty.url) == before
    assert not re.search(
        r"example\.(org|com)|23125|DE89|4111", printed.out + Path("upkeep.toml").read_text()
    )
    assert "Nothing that is unclassed" in upkeep("discover").out
    [request] = upkeep("erase", address, "--yes", "--json").json["requests"]
    assert request["state"] == "done"
    assert len(request["receipt"]["erased"]) >= 4
    assert address not in everything_in(empty.url)


@pytest.mark.parametrize(
    "personal",
    [
        'personal = { name = { constant = "x" } }',
        'personal.name = { constant = "x" }',
        '[map.people.personal]\nname = { constant = "x" }',
    ],
)
def test_it_keeps_edits_and_comments(empty, upkeep, personal):
    empty.sql(TABLES)
    written = (
        '# Ours.\n[map.people]  # checked\ntable = "customer"\nidentifiers.email = "email"\n'
        f'not_personal = ["phone"]\n{personal}\n\n[retention]\ngrace = "3d"\n'
    )
    Path("upkeep.toml").write_text(written, encoding="utf-8-sig", newline="\r\n")
    assert upkeep("discover", "--write").status == 0
    text = Path("upkeep.toml").read_text()
    drafted = tomllib.loads(text)
    assert text.startswith("# Ours.\n[map.people]  # checked\n")
    assert drafted["retention"] == {"grace": "3d"}
    assert drafted["map"]["people"]["personal"] == {
        "name": {"constant": "x"},
        "password_hash": "random",
    }
    assert drafted["map"]["address"]["owned_by"] == [
        "people.address_id",
        "orders.shipping_address_id",
    ]
    assert "postal address: its name says so" in text


def test_an_address_with_a_phone_is_its_owners_and_what_all_share_is_nobodys(empty, upkeep):
    empty.sql(
        """
        CREATE TABLE address_country (code text PRIMARY KEY, name text);
        CREATE TABLE depot (id int PRIMARY KEY, street text);
        CREATE TABLE auth_user (id int PRIMARY KEY, email text);
        CREATE TABLE address_useraddress (
            id int PRIMARY KEY, user_id int REFERENCES auth_user, line1 text, phone text,
            country_id text REFERENCES address_country);
        CREATE TABLE order_shippingaddress (id int PRIMARY KEY, line1 text, phone text);
        CREATE TABLE order_order (
            id int PRIMARY KEY, user_id int REFERENCES auth_user, line_reference text,
            address_id int REFERENCES order_shippingaddress, depot_id int REFERENCES depot);
        INSERT INTO address_country VALUES ('FR', 'France');
        INSERT INTO depot VALUES (1, 'Depot Road');
        INSERT INTO auth_user VALUES (1, 'marker@example.org');
        INSERT INTO address_useraddress VALUES (1, 1, 'MARKER Road', '+49 30 23125001', 'FR');
        INSERT INTO order_shippingaddress VALUES (1, 'MARKER Lane', '+49 30 23125002');
        INSERT INTO order_order VALUES (1, 1, 'sku-1', 1, 1)"""
    )
    upkeep("discover", "--write")

    assert upkeep("erase", "marker@example.org", "--yes").status == 0

    left = everything_in(empty.url)
    assert not re.search("(?i)marker|23125", left)
    assert all(shared in left for shared in ("France", "Depot Road"))


def test_a_guess_for_a_table_that_a_rule_scrubs_is_only_a_comment(app, upkeep):
    app.sql("ALTER TABLE leads ADD birthday date")
    for _ in range(2):
        upkeep("discover", "--write")
    text = Path("upkeep.toml").read_text()
    assert tomllib.loads(text)["map"]["leads"] == {}
    assert text.count('TODO: "birthday" looks personal') == 1


USERS = f"""CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL UNIQUE);
            INSERT INTO users VALUES (1, '{A}'), (2, '{B}');"""


def drafted(app, upkeep, tables, users=USERS):
    app.sql(users + tables)
    assert upkeep("discover", "--yes").status == 0
    app.configure(Path("upkeep.toml").read_text())
    assert "Nothing that is unclassed" in upkeep("discover").out
    return app.settings.map


def test_an_erased_person_cannot_sign_in(empty, upkeep):
    drafted(
        empty,
        upkeep,
        """ALTER TABLE users ADD pass_hash varchar(60) NOT NULL DEFAULT 'x', ADD is_active bool,
                             ADD email_enabled bool DEFAULT true;
           CREATE TABLE api_token (key text PRIMARY KEY, user_id int REFERENCES users);
           CREATE TABLE "Session" (id int PRIMARY KEY, "userId" int, data text);
           CREATE TABLE refresh_tokens (id int PRIMARY KEY, of int NOT NULL REFERENCES "Session");
           CREATE TABLE feeds (id int PRIMARY KEY, user_id int REFERENCES users,
               token text NOT NULL);
           INSERT INTO api_token VALUES ('LIVE', 1); INSERT INTO "Session" VALUES (1, 1), (2, 2);
           INSERT INTO refresh_tokens VALUES (1, 1); INSERT INTO feeds VALUES (1, 1, 'LIVE')""",
    )
    assert "LIVE" not in str(handed_over(empty))
    assert erase(empty).state == "done"
    assert [empty.count(t) for t in ("api_token", '"Session"', "refresh_tokens")] == [0, 1, 0]
    [(*secrets, is_active, gets_mail)] = empty.sql(
        "SELECT pass_hash, token, is_active, email_enabled FROM users, feeds WHERE users.id = 1"
    )
    assert all(re.fullmatch("erased#[0-9a-f]{32}", each) for each in secrets)
    assert (secrets[0] != secrets[1], is_active, gets_mail) == (True, False, True)


def test_the_profile_that_a_login_points_at_and_what_hangs_on_it(empty, upkeep):
    drafted(
        empty,
        upkeep,
        """CREATE TABLE accounts (id int PRIMARY KEY, username text NOT NULL);
           INSERT INTO accounts VALUES (1, 'one'), (2, 'two');
           ALTER TABLE users ADD account_id int REFERENCES accounts;
           UPDATE users SET account_id = id;
           CREATE TABLE zz (id int PRIMARY KEY, account_id int REFERENCES accounts, qq text);
           CREATE TABLE follows (id int PRIMARY KEY, account_id int REFERENCES accounts,
                                 target_account_id int REFERENCES accounts);
           INSERT INTO zz VALUES (1, 1, 'by A'), (2, 2, 'by B');
           INSERT INTO follows VALUES (1, 2, 1)""",
    )
    assert erase(empty).state == "done"
    assert values(empty, "username", "accounts") == ["erased", "two"]
    assert values(empty, "qq", "zz") == [None, "by B"]


def test_links_without_a_foreign_key(empty, upkeep):
    drafted(
        empty,
        upkeep,
        """CREATE TABLE posts (id int PRIMARY KEY, author_id int, approver_id int, body text);
           CREATE TABLE tags (id int PRIMARY KEY, owner_type text, owner_id int, word text);
           CREATE TABLE users_history (n int PRIMARY KEY, id int, email text);
           CREATE TABLE hits (id int PRIMARY KEY, user_id int, page text);
           INSERT INTO posts VALUES (1, 1, 2, 'x'), (2, 2, 1, 'y');
           INSERT INTO tags VALUES (1, 'User', 1, 'x'), (2, 'Blog::Post', 1, 'y'), (3, 'Shop', 1,
               'z');
           INSERT INTO users_history VALUES (1, 1, 'old@example.org'), (2, 2, 'older@example.org');
           INSERT INTO hits VALUES (1, 1, 'x'), (2, 70, 'y'), (3, 71, 'z')""",
    )
    assert ids(handed_over(empty)) == {
        "users": [1],
        "posts": [1],
        "tags": [1, 2],
        "users_history": [1],
    }


def test_a_founder_an_agent_and_a_pending_address_are_not_the_owner(empty, upkeep):
    found = drafted(
        empty,
        upkeep,
        f"""ALTER TABLE users ADD unconfirmed_email text;
            UPDATE users SET unconfirmed_email = '{A}' WHERE id = 2;
            CREATE TABLE orgs (id int PRIMARY KEY, owner_user_id int NOT NULL REFERENCES users,
                name text);
            CREATE TABLE tickets (id int PRIMARY KEY, agent_id int REFERENCES users,
                                  requester_id int REFERENCES users, body text);
            CREATE TABLE watchers (ticket_id int REFERENCES tickets, user_id int REFERENCES users);
            INSERT INTO orgs VALUES (1, 1, 'x');
            INSERT INTO tickets VALUES (1, 1, 2, 'x'), (2, 2, 1, 'y')""",
    )
    assert found["users"].identifiers == {"email": ("email",)}
    assert ids(handed_over(empty)) == {"users": [1], "tickets": [2]}


@pytest.mark.parametrize(("typed", "body"), [("y\nn\n", None), ("\n\n", "SAID")])
def test_an_open_question_counts_as_unstated_until_it_is_reviewed(
    empty, upkeep, monkeypatch, typed, body
):
    empty.sql(
        USERS
        + """ALTER TABLE users ADD plan text DEFAULT 'GOLD';
        INSERT INTO users VALUES (3, 'c@x.org');
             CREATE TABLE wiki (id int PRIMARY KEY, user_id int, body text);
             INSERT INTO wiki VALUES (1, 1, 'SAID')"""
    )
    assert "2 open questions" in upkeep("discover", "--write").err
    refused = upkeep("erase", A, "--yes")
    assert (refused.status, "wiki.user_id means is an open question" in refused.err) == (1, True)

    monkeypatch.setattr("sys.stdin", io.StringIO(typed + "\n"))
    asked = upkeep("discover", "--review").err
    assert ("Evidence" in asked, re.search("GOLD|SAID", asked)) == (True, None)
    assert "open_questions" not in Path("upkeep.toml").read_text()
    assert upkeep("request", "retry").status == 0
    assert (values(empty, "body", "wiki"), values(empty, "plan", "users")) == ([body], ["GOLD"] * 3)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("logo@2x.png", []),
        ("git@example.org:team/repo.git", []),
        ("ssh://deploy@example.org/x", []),
        ("Chrome 120.0.0.0, build 1.2.300.4 or 5.0.104.2", []),
        ("pay to de89 3704 0044 0532 0130 00", ["bank account"]),
        ("To: a@example.org, from 192.0.2.200.", ["email", "IP address"]),
    ],
)
def test_what_a_value_is_taken_for(text, kinds):
    found = [each.kind for each in DETECTORS if each.finds and each.finds(text, "DE")]
    assert [kind for kind in found if kind != "phone"] == kinds


@pytest.mark.slow
def test_a_guest_a_reader_and_a_team_keep_what_is_theirs(empty, upkeep):
    drafted(
        empty,
        upkeep,
        f"""CREATE TABLE teams (id int PRIMARY KEY); INSERT INTO teams VALUES (1);
            CREATE TABLE bookings (id int PRIMARY KEY, user_id int REFERENCES users, form jsonb);
            CREATE TABLE signers (id int PRIMARY KEY, email text, name text,
                                  booking_id int NOT NULL REFERENCES bookings ON DELETE CASCADE);
            CREATE TABLE fields (id int PRIMARY KEY, signer_id int REFERENCES signers, said text,
                                 booking_id int NOT NULL REFERENCES bookings ON DELETE CASCADE);
            CREATE TABLE action (id int PRIMARY KEY, user_id int, act_user_id int, content text);
            CREATE TABLE review (id int PRIMARY KEY, reviewer_id int, content text);
            CREATE TABLE webhooks (id int PRIMARY KEY, user_id int, team_id int REFERENCES teams,
                                   url text);
            INSERT INTO bookings VALUES (1, 1, '{{"email": "{B}", "notes": "THEIRS"}}');
            INSERT INTO signers VALUES (1, '{B}', 'THEIRS', 1), (2, '{A}', 'MINE', 1);
            INSERT INTO fields VALUES (1, 1, 'THEIRS', 1), (2, 2, 'MINE', 1);
            INSERT INTO action VALUES (1, 1, 2, 'THEIRS'), (2, 2, 1, 'MINE');
            INSERT INTO review VALUES (1, 1, 'MINE');
            INSERT INTO webhooks VALUES (1, 1, 1, 'THEIRS'), (2, 1, NULL, 'MINE')""",
    )
    file = str(handed_over(empty))
    assert (file.count("MINE"), file.count("THEIRS"), erase(empty).state) == (5, 0, "done")
    left = everything_in(empty.url)
    assert (left.count("MINE"), left.count("THEIRS")) == (0, 5)


def test_a_table_named_imports_is_not_taken_for_import_jobs(empty):
    empty.sql("CREATE TABLE imports (id int PRIMARY KEY, status text, created_at timestamptz)")
    with empty.open() as core:
        assert "No table looks like import_jobs" in core.setup.draft_settings()


@pytest.mark.slow
def test_what_an_order_points_at_and_what_was_done_to_somebody(empty, upkeep):
    drafted(
        empty,
        upkeep,
        """CREATE TABLE addresses (id int PRIMARY KEY, user_id int, street text);
           CREATE TABLE orders (id int PRIMARY KEY, user_id int, address_id int);
           CREATE TABLE shipments (id int PRIMARY KEY);
           CREATE TABLE order_shipments (id int PRIMARY KEY, order_id int NOT NULL,
                                         shipment_id int NOT NULL);
           CREATE TABLE labels (id int PRIMARY KEY, shipment_id int NOT NULL, tracking text);
           CREATE TABLE user_histories (id int PRIMARY KEY, acting_user_id int, target_user_id int,
                                        details text, ip_address text);
           CREATE TABLE categories (id int PRIMARY KEY, user_id int NOT NULL, name text);
           CREATE TABLE api_keys (id int PRIMARY KEY, created_by int NOT NULL, title text);
           CREATE TABLE user_second_factors (id int PRIMARY KEY, user_id int NOT NULL, data text);
           INSERT INTO addresses VALUES (1, NULL, 'MINE'), (2, NULL, 'THEIRS');
           INSERT INTO orders VALUES (1, 1, 1), (2, 2, 2);
           INSERT INTO shipments VALUES (1), (2);
           INSERT INTO order_shipments VALUES (1, 1, 1), (2, 2, 2);
           INSERT INTO labels VALUES (1, 1, 'MINE'), (2, 2, 'THEIRS');
           INSERT INTO user_histories VALUES (1, 1, 2, 'THEIRS', 'MINE'),
                                             (2, 2, 1, 'MINE', 'THEIRS');
           INSERT INTO categories VALUES (1, 1, 'THEIRS');
           INSERT INTO api_keys VALUES (1, 1, 'THEIRS');
           INSERT INTO user_second_factors VALUES (1, 1, 'SEED')""",
    )
    file = str(handed_over(empty))
    assert [file.count(each) for each in ("MINE", "THEIRS", "SEED")] == [4, 0, 0]
    assert (erase(empty).state, empty.count("user_second_factors")) == ("done", 0)
    left = everything_in(empty.url)
    assert (left.count("MINE"), left.count("THEIRS")) == (0, 6)


def test_the_draft_keeps_invoices_until_somebody_says_otherwise(empty, upkeep):
    empty.sql("""CREATE TABLE members (id int PRIMARY KEY, email text);
        CREATE TABLE invoices (id int PRIMARY KEY, member_id int REFERENCES members, payee text);
        CREATE TABLE read_receipts (
            id int PRIMARY KEY, member_id int REFERENCES members, note text);
        INSERT INTO members VALUES (1, 'one@example.org');
        INSERT INTO invoices VALUES (1, 1, 'Erika Muster, by standing order');
        INSERT INTO read_receipts VALUES (1, 1, 'seen on the train, in a hurry')""")
    assert upkeep("discover", "--yes").status == 0
    before, _, invoices = Path("upkeep.toml").read_text().partition("[map.invoices]")
    assert ["TODO: check the keep_reason" in each for each in (before, invoices)] == [False, True]
    assert upkeep("erase", "one@example.org", "--yes").status == 0
    assert empty.row("invoices", 1).payee.startswith("Erika")
    assert empty.row("read_receipts", 1).note is None


def test_the_texts_of_a_kept_table_are_classed_too(empty, upkeep):
    empty.sql("""CREATE TABLE members (id int PRIMARY KEY, email text);
        CREATE TABLE invoices (id int PRIMARY KEY, member_id int REFERENCES members, payee text);
        INSERT INTO members VALUES (1, 'one@example.org');
        INSERT INTO invoices VALUES (1, 1, 'Erika Muster, by standing order')""")
    Path("upkeep.toml").write_text("""
        map.members.identifiers.email = "email"
        [map.invoices]
        on_erasure = "keep"
        keep_reason = "Tax law"
    """)
    assert upkeep("discover", "--yes").status == 0
    drafted = tomllib.loads(Path("upkeep.toml").read_text())["map"]["invoices"]
    assert [*drafted["personal"]] == ["payee"]
    upkeep("erase", "one@example.org", "--yes")
    assert empty.column("SELECT email FROM members") == [None]
    assert empty.row("invoices", 1).payee.startswith("Erika")
