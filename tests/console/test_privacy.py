import html
import io
import re
import zipfile

import pytest

from orchestration.audit import Actor, record
from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import Login
from orchestration.console.diagram import lay_out
from orchestration.presets.overview import TableOverview
from tests.support.application import everything_in
from tests.support.archives import declare
from tests.support.console import notice, words
from tests.support.servers import AUTHORIZED

ADDRESS = "somebody@example.org"
NEARLY_DUE = "no_request_is_near_its_due_date"


def preview(visitor, type, identifier=ADDRESS, **more):
    return visitor.submit("/requests/preview", type=type, identifier=identifier, **more)


@pytest.mark.slow
def test_a_request_goes_from_intake_to_receipt_past_a_hold(app, visit):
    key = app.add_lead(email=ADDRESS)
    officer = visit("officer", "privacy_officer")
    download = officer.confirm(preview(officer, "access"))
    assert ADDRESS in zipfile.ZipFile(io.BytesIO(download.content)).read("data.json").decode()
    assert f"table=leads&amp;key={key}" in officer.submit("/audit/person", identifier=ADDRESS).text
    notice(officer.confirm(officer.get("/holds/person"), identifier=ADDRESS, reason="a dispute"))

    dialog = preview(officer, "erasure")
    assert app.count("upkeep.erasures") == 0
    [receipt] = {officer.confirm(dialog).headers["HX-Redirect"] for _ in range(2)}
    receipt = receipt.removeprefix("/console")
    assert app.count("upkeep.erasures") == 1
    assert "waits for a legal hold" in words(officer.get(receipt))
    notice(officer.confirm(officer.get(f"{receipt}/accept"), reason="a court's order"))

    [release] = re.findall(r"/holds/[\w-]+/release", officer.get("/holds").text)
    assert "completed 1 erasure" in notice(officer.confirm(officer.get(release)))
    assert "erased leads 1" in words(officer.get(receipt))
    assert ADDRESS not in everything_in(app.url)


@pytest.mark.slow
def test_an_officer_decides_about_archived_rows_in_the_console_or_the_api(app, visit):
    app.sql(
        f"""CREATE TABLE people (id int PRIMARY KEY, email text);
            CREATE TABLE notes (id int PRIMARY KEY, people_id int REFERENCES people);
            INSERT INTO people VALUES (1, '{ADDRESS}'); INSERT INTO notes VALUES (7, 1)"""
    )
    declare(app, "tidy", table="notes", counts_from={"sql": "date '2020-01-01'"})
    app.run("tidy")
    app.configure(map={"people": {"identifiers": {"email": "email"}}, "notes": {}})
    officer, api = visit("officer", "privacy_officer"), visit()
    api.base_url = str(api.base_url).removesuffix("console/")

    def in_console(**choice):
        return officer.confirm(preview(officer, "access"), **choice)

    def over_api(**choice):
        given = {"identifier": ADDRESS, "by": "officer", **choice}
        return api.post("/access-requests", json=given, headers=AUTHORIZED)

    for ask in (in_console, over_api):
        assert (ask().status_code, "notes 7" in ask().text) == (409, True)
        for choice, is_in_file in [("include", True), ("omit", False)]:
            names = zipfile.ZipFile(io.BytesIO(ask(undecided=choice).content)).namelist()
            assert ("csv/notes (archived).csv" in names) == is_in_file


@pytest.mark.slow
def test_an_erasure_waits_for_a_second_person_who_gives_the_same_identifier(app, visit):
    app.configure(console={"erasure_needs_second_person": True})
    key, other = app.add_lead(email=ADDRESS), app.add_lead(email="other@example.org")
    first, second = visit("first", "privacy_officer"), visit("second", "privacy_officer")
    assert "second person" in first.submit("/requests/erase", identifier=ADDRESS).text
    assert "waits for a second" in notice(first.confirm(preview(first, "erasure")))
    assert "already waits" in second.confirm(preview(second, "erasure", ADDRESS.upper())).text
    assert "waits for a second person" in words(second.get("/"))
    assert everything_in(app.url).count(ADDRESS) == 1
    with app.open() as upkeep:
        upkeep.requests.retry()
        [proposal] = upkeep.requests.find(state="proposed")
        by_token = upkeep.acting_as(
            Actor.signed_in("api", Login("t", "token", ["privacy_officer"]))
        )
        with pytest.raises(ForbiddenError):
            by_token.privacy.erase(ADDRESS)

    own = first.submit("/requests/erase", identifier=ADDRESS, proposal=proposal.id)
    assert "somebody else must approve" in own.text
    wrong = second.submit("/requests/erase", identifier="other@example.org", proposal=proposal.id)
    assert "about somebody else" in wrong.text
    assert app.row("leads", key).email == ADDRESS

    approved = second.confirm(preview(second, "erasure", proposal=proposal.id))
    assert approved.headers["HX-Redirect"].endswith(proposal.reference)
    assert re.search("Approved .* by second", words(second.get(f"/requests/{proposal.reference}")))
    [erasure] = app.sql("SELECT * FROM upkeep.requests")
    assert erasure.requested_by == "first"
    assert erasure.requested_at == proposal.requested_at
    assert app.column("SELECT operator FROM upkeep.audit_records WHERE action = 'erased'") == [
        "second"
    ]
    assert ADDRESS not in everything_in(app.url)

    notice(first.confirm(preview(first, "erasure", "other@example.org")))
    app.sql("UPDATE upkeep.requests SET due_at = now() + interval '3 days'")
    assert app.check(NEARLY_DUE)[NEARLY_DUE].count == 1
    [decline] = re.findall(r"/requests/proposals/[\w-]+/decline", second.get("/requests").text)
    notice(second.confirm(second.get(decline)))
    [declined] = app.check(NEARLY_DUE)[NEARLY_DUE].ids
    notice(second.confirm(second.get(f"/requests/{declined}/refuse"), reason="not identified"))
    assert app.check(NEARLY_DUE)[NEARLY_DUE].passed
    assert app.row("leads", other).email == "other@example.org"


@pytest.mark.slow
def test_previews_change_nothing_and_discovery_shows_no_value(app, visit):
    key = app.add_old_lead()
    app.add("users", email=ADDRESS)
    officer = visit("officer", "privacy_officer")
    assert "would change 1 row." in words(officer.submit("/rules/pseudonymize_leads/preview"))
    assert app.row("leads", key).email == "x@example.org"
    app.check("nothing_unclassed_looks_personal")
    assert re.search(r"found \d+ unclassed fields", words(officer.get("/data-map")))
    app.sql("CREATE TABLE wiki (id int PRIMARY KEY, user_id int REFERENCES users, body text)")
    unclassed = words(officer.submit("/data-map/unclassed"))
    assert "users email" in unclassed
    assert re.search(r"Is a row of wiki .* wiki\.user_id .* refers.to", unclassed)
    assert ADDRESS not in unclassed


@pytest.mark.slow
def test_the_trail_is_searched_paged_verified_and_reported(app, instance, visit):
    with app.database() as database, database.transaction() as tx:
        for n in range(120):
            actor = Actor("job", f"{n:03}a-run", "sam" if n % 2 else None)
            record(tx, actor, "deleted", table="notes", keys=[f"k{n}"])
    kim = visit("kim", "viewer")

    def keys(address):
        page = kim.get(address).text
        older = re.search(r'href="/console([^"]+)">Older', page)
        return re.findall(r">k(\d+)<", page) + (keys(html.unescape(older[1])) if older else [])

    assert keys("/audit?table=notes&key=&day=") == [str(n) for n in reversed(range(120))]
    assert keys("/audit?by=sam") == [str(n) for n in reversed(range(1, 120, 2))]
    assert keys("/audit?run=007A") == keys("/audit?table=notes&key=k7") == ["7"]
    assert len(keys(f"/audit?day={app.settings.today()}")) == 120
    assert keys("/audit?day=2020-01-01") == []
    assert "sam self-declared" in words(kim.get("/audit?by=sam"))
    assert "Check the field “day”" in words(kim.get("/audit?day=yesterday"))

    period = {"first": app.settings.today(), "last": app.settings.today()}
    assert "The audit chain holds" in words(kim.get("/reports/read", params=period))
    files = zipfile.ZipFile(io.BytesIO(kim.get("/reports/download", params=period).content))
    assert {name.rpartition(".")[2] for name in files.namelist()} == {"html", "csv"}
    assert "chain holds" in words(kim.submit("/audit/verification"))
    app.sql("ALTER TABLE upkeep.audit_records DISABLE TRIGGER append_only")
    app.sql("UPDATE upkeep.audit_records SET operator = 'kim' WHERE id = 2")
    assert "Record 2 was changed" in words(kim.submit("/audit/verification"))


def test_the_picture_gives_each_table_its_own_place_even_in_a_ring():
    owners = {"a": [], "b": ["a"], "c": ["a", "b"], "d": ["a"], "e": ["f"], "f": ["e", "f"]}
    tables = [
        TableOverview.model_construct(table=name, belongs_to=of, identifiers={})
        for name, of in owners.items()
    ]
    diagram = lay_out(tables)
    boxes = {box.table.table: box for box in diagram.boxes}
    assert len({(box.x, box.y) for box in boxes.values()}) == len(owners)
    assert boxes["a"].x < boxes["b"].x == boxes["d"].x < boxes["c"].x
    assert len(diagram.curves) == 6


@pytest.mark.slow
def test_the_officer_chooses_among_several_people(shop, visit):
    shop.sql("UPDATE customer SET phone = '030 23125 001'")
    officer = visit("officer", "privacy_officer")

    def chosen(type):
        choosing = preview(officer, type, "030 23125 001", kind="phone")
        assert "customer:1 differs in email customer:2" in words(choosing)
        return officer.confirm(officer.confirm(choosing, only="customer:2"))

    data = zipfile.ZipFile(io.BytesIO(chosen("access").content)).read("data.json").decode()
    assert ("ONE" in data, "TWO" in data) == (False, True)
    chosen("erasure")
    assert shop.column("SELECT name FROM customer ORDER BY id") == ["ONE", None]


@pytest.mark.slow
def test_an_officer_does_the_whole_job_in_the_console(app, visit):
    app.configure(recipients={"news": {"manual": "Delete the contact."}})
    key, gossip = (app.add_lead(email=ADDRESS, notes=text) for text in ("MINE", "GOSSIP"))
    officer, viewer = visit("officer", "privacy_officer"), visit("viewer", "viewer")
    today = app.settings.today()

    def enter(kind):
        entered = preview(officer, kind, enter_only="true", received=today)
        page = entered.headers["HX-Redirect"].removeprefix("/console")
        form = officer.get("/requests/new", params={"entered": page.rpartition("/")[2]})
        return page, officer.confirm(form, identifier=ADDRESS)

    page, dialog = enter("access")
    for decision in ("verify", "extend"):
        notice(officer.confirm(officer.get(f"{page}/{decision}"), reason="FREE TEXT"))
    assert ["FREE TEXT" in each.get(page).text for each in (officer, viewer)] == [True, False]
    assert viewer.get(f"{page}/letter").status_code == 403
    assert (f'value="leads:{gossip}"' in dialog.text, "GOSSIP" in dialog.text) == (True, True)
    download = officer.confirm(dialog, withhold=f"leads:{gossip}", reason="about others")
    assert b"GOSSIP" not in zipfile.ZipFile(io.BytesIO(download.content)).read("data.json")
    assert "zurückgehalten" in officer.get(f"{page}/letter", params={"language": "de"}).text

    notice(officer.confirm(officer.get("/holds/person"), identifier=ADDRESS, reason="A DISPUTE"))
    page, dialog = enter("erasure")
    assert ("Nothing is erased now" in dialog.text, "at once" in dialog.text) == (True, False)
    officer.confirm(dialog)
    [release] = re.findall(r"/holds/[\w-]+/release", officer.get("/holds").text)
    dialog = officer.get(release)
    assert all(part in words(dialog) for part in ("A DISPUTE", page[-14:], "to be erased leads 2"))
    notice(officer.confirm(dialog))
    notice(officer.confirm(officer.get(f"{page}/confirm", params={"recipient": "news"})))
    receipt = officer.get(page)
    assert "Confirmed by officer" in receipt.text
    assert f"/audit?table=leads&amp;key={key}" in receipt.text
    assert app.column("SELECT state FROM upkeep.requests") == ["done", "done"]
