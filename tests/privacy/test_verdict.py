"""A request is complete only if nothing is left, whatever the map says."""

import base64
import io
import json
import zipfile

import pytest

from orchestration.common.errors import UsageError
from orchestration.privacy import strays
from orchestration.privacy.progress import Progress
from orchestration.privacy.verdict import scanning
from tests.support import archives
from tests.support.requests import A, B, erase, set_up, values

OLD = "ADD at date DEFAULT '2020-01-01'"
IBAN = "DE89370400440532013000"
NAMES = f"""
ALTER TABLE users ADD first_name text, ADD last_name text, ADD login text, ADD iban text;
UPDATE users SET (first_name, last_name, login, iban, phone) =
    ('Zoë', 'Quarrel', 'zq_1984', '{IBAN}', '+493023125001') WHERE id = 1;
CREATE TABLE jobs (id int PRIMARY KEY, work text);"""
PERSONAL = 'personal = { first_name = "null", last_name = "null", login = "null", iban = "null" }\n'


def retry(app):
    with app.open() as core:
        return core.requests.retry().requests[0]


def access(app, identifier=A):
    with app.open() as core:
        request, content = core.privacy.access(identifier)
    return request, zipfile.ZipFile(io.BytesIO(content))


@pytest.mark.parametrize("key", ["int", "text"])
@pytest.mark.slow
def test_what_the_map_lacks_is_named_and_a_retry_erases_it_once_the_map_has_it(app, key):
    set_up(
        app,
        f"""ALTER TABLE users ADD bio text DEFAULT 'x', ADD empty jsonb DEFAULT '{{}}', ADD n int;
            ALTER TABLE users ALTER id TYPE {key};
            CREATE TABLE posts (id int PRIMARY KEY, user_id {key} REFERENCES users, body text);
            INSERT INTO posts VALUES (1, '1', 'ONE'), (2, '2', 'TWO')""",
        'not_personal = ["id"]\nsecret = ["id"]',
    )
    assert erase(app).receipt.unaccepted == ["posts.user_id", "users.bio"]
    assert retry(app).receipt.unaccepted == ["posts.user_id", "users.bio"]
    app.configure(map={"users": {"personal": {"bio": "null"}}, "posts": {"on_erasure": "delete"}})
    assert retry(app).state == "done"
    assert (values(app, "bio", "users"), values(app, "body", "posts")) == ([None, "x"], ["TWO"])
    assert app.value("SELECT notes FROM upkeep.erasures") == {}


@pytest.mark.slow
def test_a_row_that_has_changed_since_is_named_and_not_erased(app):
    set_up(app, "ALTER TABLE users ADD bio text DEFAULT 'old'")
    erase(app)
    app.sql("UPDATE users SET bio = 'new'")
    app.configure(map={"users": {"personal": {"bio": "null"}}})
    for _ in range(2):
        assert (retry(app).receipt.unaccepted, values(app, "bio", "users")) == (
            ["users"],
            ["new"] * 2,
        )


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize(("stated", "body"), [("keep", "x"), ("erase", None)])
@pytest.mark.slow
def test_a_shared_row_keeps_their_data_only_if_the_map_says_so(app, stated, body, is_archived):
    set_up(
        app,
        """CREATE TABLE chats (id int PRIMARY KEY, a int REFERENCES users, b int REFERENCES users,
            body text, at date);
           INSERT INTO chats VALUES (1, 1, 2, 'x', '2020-01-01')""",
        '[map.chats]\nlink = ["a", "b"]\npersonal = { body = "null" }',
    )
    if is_archived:
        archives.declare(app, "tidy", table="chats", counts_from="at")
        app.run("tidy")
    place = "chats (archived)" if is_archived else "chats"
    assert [erase(app).receipt.unaccepted, retry(app).receipt.unaccepted] == [[place]] * 2
    app.configure(map={"chats": {"when_shared": stated}})
    assert retry(app).state == "done"
    if is_archived:
        archives.restore(app)
    assert values(app, "body", "chats") == [body]


@pytest.mark.slow
def test_the_whole_database_is_searched_for_all_that_tells_of_them(app):
    copies = [
        f"mail {A}",
        "call 030 23125001",
        "for ZOË QUARREL.",
        json.dumps({"to": "Quarrel, Zoë"}),
        "/home/zq_1984/",
        "de89 3704 0044 0532 0130 00",
        "Dear Ms Quarrel",
        base64.b64encode(f"user={A};".encode()).decode(),
    ]
    set_up(app, NAMES, PERSONAL)
    for key, text in enumerate([*copies, "a quarrel about Zoe", "zq_19845"]):
        app.add("jobs", id=key, work=text)
    app.sql("CREATE SCHEMA stats; CREATE MATERIALIZED VIEW stats.seen AS SELECT email FROM users")
    for request in (access(app)[0], erase(app), retry(app)):
        found = {line.place: line.rows for line in request.receipt.not_reached}
        assert found == {"jobs.work": len(copies), "stats.seen.email": 1}
    assert "quarrel" not in str(app.sql("TABLE upkeep.erasures")).lower()
    with app.open() as core, pytest.raises(UsageError, match="must not name the person"):
        core.requests.accept(request.reference, "Zoë Quarrel agrees")

    app.sql("REFRESH MATERIALIZED VIEW stats.seen")
    app.configure(privacy={"not_searched": {"jobs": "emptied daily"}})
    request = retry(app)
    assert (request.state, [(k.table, k.note) for k in request.receipt.left_out]) == (
        "done",
        [("jobs", "emptied daily")],
    )


@pytest.mark.parametrize("has_namesake", [False, True])
def test_a_name_is_cut_out_of_a_text_unless_a_namesake_has_it_too(app, has_namesake):
    set_up(app, NAMES, PERSONAL + '[map.jobs]\nmentions = { work = { replace = "X" } }')
    app.add("jobs", id=1, work="Ask Zoë Quarrel.")
    if has_namesake:
        app.sql("UPDATE users SET first_name = 'Zoë', last_name = 'Quarrel' WHERE id = 2")
    expected = (["jobs.work"], ["Ask Zoë Quarrel."]) if has_namesake else ([], ["Ask X."])
    assert (erase(app).receipt.unaccepted, values(app, "work", "jobs")) == expected


def test_a_copy_of_their_text_is_found_unless_another_has_written_the_same(app):
    set_up(
        app,
        """CREATE TABLE posts (id int PRIMARY KEY, user_id int REFERENCES users, body text);
           CREATE TABLE versions (id int PRIMARY KEY, doc jsonb);
           INSERT INTO posts VALUES (1, 1, 'I am ill this week.'),
                                    (2, 1, 'Looks good to me, thanks!'),
                                    (3, 2, 'Looks good to me, thanks!');
           INSERT INTO versions SELECT id, to_jsonb(posts) FROM posts""",
        '[map.posts]\non_erasure = "delete"\npersonal = { body = "null" }',
    )
    assert [(k.place, k.keys) for k in erase(app).receipt.not_reached] == [("versions.doc", ["1"])]


def test_a_row_under_their_other_address_is_named(app):
    set_up(
        app,
        f"""ALTER TABLE users ADD work text; UPDATE users SET work = 'w@example.org' WHERE id = 1;
            CREATE TABLE news (id int PRIMARY KEY, email text);
            INSERT INTO news VALUES (1, 'w@example.org'), (2, '{B}')""",
        '[map.news]\nidentifiers = { email = "email" }',
    )
    app.configure(map={"users": {"identifiers": {"email": ["email", "work"]}}})
    left = erase(app, only=["users:1"]).receipt.not_reached
    assert [(k.place, k.keys) for k in left] == [("news.email", ["1"])]


@pytest.mark.slow
def test_an_interrupted_search_goes_on_where_it_was(app, monkeypatch):
    monkeypatch.setattr(scanning, "STEP_BYTES", 40_000)
    monkeypatch.setattr(strays, "SECONDS_BETWEEN_NOTES", 0)
    set_up(
        app,
        NAMES + "INSERT INTO jobs SELECT n, md5(n::text) FROM generate_series(1, 3000) n",
        PERSONAL,
    )
    app.sql("UPDATE jobs SET work = %s WHERE id IN (2500, 3000)", A)
    app.sql("ANALYZE jobs")
    steps = []

    def stop(label):
        steps.append(label)
        if steps.count("jobs") == 3:
            raise KeyboardInterrupt

    with app.open() as core:
        with pytest.raises(KeyboardInterrupt):
            core.privacy.erase(A, progress=Progress(searching=stop))
        first, resumed, again = steps[0], [], []
        [request] = core.requests.retry(Progress(searching=resumed.append)).requests
        core.requests.retry(Progress(searching=again.append))
    assert [line.keys for line in request.receipt.not_reached] == [["2500", "3000"]]
    assert (first in resumed, first in again) == (False, True)
    assert resumed.count("jobs") == again.count("jobs") - 2


def test_large_objects_are_handed_over_and_removed_unless_another_row_names_them(app):
    set_up(
        app,
        """ALTER TABLE users ADD scan oid, ADD logo oid;
           UPDATE users SET logo = (SELECT lo_from_bytea(8, 'BOTH'));
           UPDATE users SET scan = lo_from_bytea(7, 'ONE') WHERE id = 1""",
        'personal = { scan = "null", logo = "null" }',
    )
    assert access(app)[1].read("files/7") == b"ONE"
    assert [line.keys for line in erase(app).receipt.not_reached] == [["8"]]
    assert app.column("SELECT oid FROM pg_largeobject_metadata") == [8]


@pytest.mark.parametrize("is_owner", [True, False])
def test_statistics_with_an_erased_value_are_made_anew_or_named(app, is_owner):
    set_up(app, "INSERT INTO users VALUES (3, 'c@example.org'); ANALYZE users")
    sampled = "SELECT histogram_bounds::text FROM pg_stats WHERE attname = 'email'"
    assert A in app.value(sampled)
    if not is_owner:
        role = f"role_{app.name}"
        app.sql(f"CREATE ROLE {role}; GRANT pg_read_all_data, pg_write_all_data TO {role}")
        app.configure(database={"role": role})
        assert erase(app).receipt.unaccepted == ["users (statistics)"]
        app.sql("ANALYZE users")
    assert ((erase(app) if is_owner else retry(app)).state, A in app.value(sampled)) == (
        "done",
        False,
    )


def test_an_access_says_what_it_lacks_and_stays_open_until_that_is_accepted(app, upkeep):
    set_up(app, NAMES + "INSERT INTO jobs VALUES (1, 'to c@example.org')")
    printed = upkeep("access", "c@example.org", "--out", "c.zip", "--json")
    page = zipfile.ZipFile("c.zip").read("index.html").decode()
    assert (printed.status, "No data was found" in page, "jobs: 1" in page) == (1, False, True)
    reference = printed.json["request"]["reference"]
    assert upkeep("request", "accept", reference, "--reason", "c@example.org knows").status == 2
    assert (
        upkeep("request", "accept", reference, "--reason", "sent", "--json").json["state"] == "done"
    )
    assert "No data was found" in access(app, "d@example.org")[1].read("index.html").decode()


def test_secrets_stay_out_of_the_file_and_what_only_sounds_like_one_stays_in(app):
    secret = ["mfa_recovery_codes", "backup_codes", "session_key", "pass_hash", "otpSeed"]
    secret += ["twoFactorBackupCodes", "token"]
    more = "".join(f""", ADD "{name}" text DEFAULT 'HIDDEN'""" for name in secret)
    set_up(
        app,
        f"""ALTER TABLE users ADD tokens_used int DEFAULT 4711,
            ADD odd text DEFAULT 'k3J9x0aaP7q2M1bbU8w4C5cc',
                ADD password_changed_at date DEFAULT '2021-02-03',
                ADD url text DEFAULT '/x?token=HIDDEN&p=SHOWN',
                ADD log text DEFAULT '[INFO] token=HIDDEN',
                ADD urls text[] DEFAULT '{{/x?token=HIDDEN}}',
                ADD doc jsonb DEFAULT '{{"a": [{{"api_token": "HIDDEN", "b": 1.10,
                    "u": "ftp://me:HIDDEN@example.org"}}]}}',
                ADD plain text DEFAULT '{{"secret": "HIDDEN"}}' {more};
            CREATE TABLE prefs (id int PRIMARY KEY, user_id int REFERENCES users, name text,
                value text);
            INSERT INTO prefs VALUES (1, 1, 'feed_token', 'HIDDEN'), (2, 1, 'theme', 'DARK')""",
        'set = { token = "gen_random_uuid()::text" }\n[map.prefs]',
    )
    request, file = access(app)
    for name in ("data.json", "index.html"):
        text = file.read(name).decode()
        assert ("HIDDEN" in text, "k3J9" in text) == (False, False)
        assert all(part in text for part in ("4711", "2021-02-03", "SHOWN", "1.10", "DARK"))
    assert "odd" in request.receipt.handed_over[0].note.partition("taken for secret")[2]


@pytest.mark.parametrize(
    ("kind", "old", "how"),
    [
        ("varchar(23)", "x", "random"),
        ("uuid", "00000000-0000-0000-0000-000000000000", "random"),
        ("bytea", "x", "random"),
        ("text", "x", "pseudonym"),
        ("text", "x", {"constant": "erased"}),
    ],
)
@pytest.mark.parametrize("is_archived", [False, True])
def test_a_credential_never_gets_a_value_that_could_be_guessed(app, kind, old, how, is_archived):
    set_up(
        app,
        f"ALTER TABLE users ADD token {kind} NOT NULL DEFAULT '{old}', {OLD}",
    )
    app.configure(map={"users": {"personal": {"token": how}}})
    if is_archived:
        archives.declare(app, "tidy", table="users", counts_from="at")
        app.run("tidy")
    assert [erase(app, each).state for each in (A, B)] == ["done"] * 2
    assert not is_archived or archives.restore(app).reasons == set()
    one, other = values(app, "token::text", "users")
    assert sum(x != y for x, y in zip(one, other, strict=True)) > 8


def test_a_rule_writes_a_random_value_once(app):
    set_up(app, "ALTER TABLE users ADD code varchar(30) DEFAULT 'x', " + OLD)
    rule = {"table": "users", "counts_from": "at", "period": "1y", "action": "scrub"}
    app.configure(rules={"tidy": rule | {"personal": {"code": "random"}}})
    assert [app.run("tidy").done for _ in range(2)] == [2, 0]
    assert [len(each) for each in {*values(app, "code", "users")}] == [30, 30]


def test_a_name_that_is_an_ordinary_word_is_cut_out_only_where_it_is_meant(app):
    set_up(app, NAMES, PERSONAL + '[map.jobs]\nmentions = { work = { replace = "X" } }')
    app.sql("UPDATE users SET login = 'active' WHERE id = 1")
    for key, text in enumerate(['{"state": "active"}', "cc @active", "Zoë Quarrel: no quarrel"]):
        app.add("jobs", id=key, work=text)
    assert [line.keys for line in erase(app).receipt.not_reached] == [["0"]]
    assert values(app, "work", "jobs") == ['{"state": "active"}', "cc @X", "X: no quarrel"]


def test_rows_that_are_said_only_to_refer_are_on_the_receipt(app):
    set_up(
        app,
        """CREATE TABLE tasks (id int PRIMARY KEY, approver_id int REFERENCES users, title text);
           INSERT INTO tasks VALUES (1, 1, 'ONE'), (2, 2, 'TWO')""",
        '[map.tasks]\nrefers_to = "approver_id"',
    )
    for request in (access(app)[0], erase(app)):
        lines = [(line.place, line.keys) for line in request.receipt.referring]
        assert (request.state, lines) == ("done", [("tasks.approver_id", ["1"])])


def test_archives_are_searched_for_names_and_numbers_too(app):
    set_up(app, f"{NAMES} ALTER TABLE jobs {OLD}; ALTER TABLE users {OLD}", PERSONAL)
    app.sql("UPDATE users SET (first_name, last_name) = ('Zoë', 'Quarrel')")
    for key, work in enumerate(["ask Zoë Quarrel", f"pay {IBAN}", "call 030 23125001", "Quarrel"]):
        app.add("jobs", id=key, work=work)
    archives.declare(app, "jobs", table="jobs", counts_from="at")
    archives.declare(app, "users", table="users", counts_from="at", filter="id = 2")
    assert [len(app.run(rule).ids) for rule in ("jobs", "users")] == [4, 1]
    left = [(line.place, line.keys) for line in erase(app).receipt.not_reached]
    assert left == [("jobs (archived).work", ["0", "1", "2"])]


def test_a_short_name_is_not_cut_out_of_a_text_that_may_mean_a_namesake(app):
    mentions = '[map.jobs]\nmentions = { work = { replace = "x" } }'
    set_up(app, NAMES, PERSONAL + mentions)
    app.sql("UPDATE users SET (first_name, last_name) = ('John', 'Doe')")
    app.add("jobs", id=1, work="ask John Doe")
    assert (erase(app).state, values(app, "work", "jobs")) == ("copies_remain", ["ask John Doe"])


@pytest.mark.parametrize(("stated", "part"), [("", "not_reached"), ("user_id", "referring")])
@pytest.mark.slow
def test_archived_rows_that_point_at_the_person_are_named(app, stated, part):
    set_up(
        app,
        f"""CREATE TABLE visits (id int PRIMARY KEY, user_id int REFERENCES users);
            INSERT INTO visits VALUES (1, 1), (2, 2); ALTER TABLE visits {OLD}""",
        stated and f'[map.visits]\nrefers_to = "{stated}"',
    )
    archives.declare(app, "tidy", table="visits", counts_from="at")
    app.run("tidy")
    for request in (access(app)[0], erase(app)):
        lines = [(line.place, line.keys) for line in getattr(request.receipt, part)]
        assert lines == [("visits (archived).user_id", ["1"])]


@pytest.mark.parametrize("is_archived", [False, True])
def test_a_name_is_found_however_its_letters_are_encoded(app, is_archived):
    set_up(app, f"{NAMES} ALTER TABLE jobs {OLD}", PERSONAL)
    app.sql("UPDATE users SET (first_name, last_name) = ('Jörg', 'Müller') WHERE id = 1")
    texts = ["J%C3%B6rg+M%C3%BCller", "J&ouml;rg M&uuml;ller", "J=C3=B6rg=20M=C3=BCller"]
    for key, work in enumerate(texts):
        app.add("jobs", id=key, work=work)
    archives.declare(app, "tidy", table="jobs", counts_from="at", filter=str(is_archived))
    app.run("tidy")
    assert [line.rows for line in erase(app).receipt.not_reached] == [3]


@pytest.mark.parametrize(
    ("other", "text", "archived"),
    [
        ("(first_name, last_name) = ('Zoë', 'Quarrel')", "Dear Zoë Quarrel", "id = 2"),
        ("last_name = 'Mary Zoë Quarrel'", "Dear Mary Zoë Quarrel", "false"),
        ("login = 'zq_1984.b'", "hi @zq_1984.b", "false"),
    ],
)
def test_another_persons_name_is_not_cut_out(app, other, text, archived):
    mentions = '[map.jobs]\nmentions = { work = { replace = "x" } }'
    more = f"ALTER TABLE users {OLD}; UPDATE users SET {other} WHERE id = 2"
    set_up(app, NAMES + more, PERSONAL + mentions)
    app.add("jobs", id=1, work=text)
    archives.declare(app, "tidy", table="users", counts_from="at", filter=archived)
    app.run("tidy")
    assert (erase(app).state, values(app, "work", "jobs")) == ("copies_remain", [text])


def test_secrets_in_logs_and_documents_stay_out_of_an_access_file(app):
    set_up(app, "CREATE TABLE logs (id int PRIMARY KEY, user_id int, line text)")
    app.configure(map={"logs": {"link": {"column": "user_id", "to": "users"}}})
    lines = [
        "Authorization: Basic HIDDEN",
        "X-Api-Key: HIDDEN",
        "Cookie: a=1; session=HIDDEN",
        "user[password]=HIDDEN user%5Bpassword%5D=HIDDEN next=%3Ftoken%3DHIDDEN",
        '<password>HIDDEN</password> password="two HIDDEN" SHOWN',
        r'body="{\"password\":\"HIDDEN\"}"',
        '{"a": [["Authorization", "HIDDEN"]], "b": [{"name": "api_token", "value": "HIDDEN"}]}',
        '{"password": {"old": "HIDDEN"}, "pin": 987654, "max_tokens": 4711}',
    ]
    for key, line in enumerate(lines):
        app.add("logs", id=key, user_id=1, line=line)
    request, file = access(app)
    text = file.read("data.json").decode()
    assert [each in text for each in ("HIDDEN", "987654", "SHOWN", "4711")] == [0, 0, 1, 1]
    assert "withheld within line" in request.receipt.handed_over[1].note


@pytest.mark.parametrize("kind", ["text", "bytea", "json"])
def test_a_large_value_is_searched_in_pieces(app, monkeypatch, kind):
    monkeypatch.setattr(scanning, "PIECE", 100)
    set_up(app, f"CREATE TABLE blobs (id int PRIMARY KEY, content {kind})")
    for key, (before, address) in enumerate([(95, A), (700, A), (700, B)]):
        app.add("blobs", id=key, content=f'"{" " * before}{address} and so on"')
    assert [line.keys for line in erase(app).receipt.not_reached] == [["0", "1"]]
