"""The console in a real browser."""

import re
import zipfile

import pytest
from playwright.sync_api import expect, sync_playwright

from orchestration.accounts.developer import developer_link
from tests.support.application import ahead
from tests.support.console import PASSWORD, add_user, running_console
from tests.support.helpers import ROOT

AXE = (ROOT / "tests/console/vendor/axe.min.js").read_text()
ADDRESS = "somebody@example.org"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def console(app, instance, serve, cheap_hashing):
    """With two dead letters, a failing dispatch and a lead."""
    gone = serve(410).url
    for target in ("billing", MARKUP):
        app.add_dispatch(gone, target_workflow=target)
        app.sweep()
    app.add_dispatch(gone, next_retry_at=ahead(hours=1))
    app.add_lead(email=ADDRESS)
    with running_console(app) as url:
        yield url


@pytest.fixture
def page(console, browser):
    """It fails the test on a script's error, a breach of the policy, or a request elsewhere."""
    faults, addresses = [], []
    with browser.new_context(base_url=f"{console}/") as context:
        opened = context.new_page()
        expect.set_options(timeout=30_000)
        opened.on("pageerror", lambda error: faults.append(error.message))
        opened.on(
            "console", lambda said: "Security Policy" in said.text and faults.append(said.text)
        )
        opened.on("request", lambda request: addresses.append(request.url))
        yield opened
    assert faults == []
    assert [each for each in addresses if not each.startswith(console) or "somebody" in each] == []


def sign_in(app, page, *roles):
    add_user(app, roles[0], *roles)
    page.goto("sign-in")
    page.get_by_label("Name").fill(roles[0])
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).last


def tab_to(page, name):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == name:
            return page.keyboard.press("Enter")
    raise AssertionError(f"the Tab key does not reach {name}")


def test_the_person_on_call_is_told_live_and_decides_by_keyboard_and_once(app, page, serve):
    sign_in(app, page, "operator")
    page.wait_for_selector("[data-listening]")
    app.add_dispatch(serve(410).url)
    app.sweep()
    # Sooner than the page's own look every 30 seconds.
    expect(page.get_by_text("3 dead letters wait for a decision")).to_be_visible(timeout=20_000)

    tab_to(page, "Decide")
    page.get_by_label("Search").fill("billing")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="2 dead letters")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    page.go_forward()
    page.wait_for_url("**/dead-letters?q=billing*")

    page.get_by_label("Apply to").select_option("all")
    button(page, "Escalate").click()
    page.get_by_label("Note").fill("they know")
    sent = []
    page.on("request", lambda request: sent.append(request.url))
    button(page, "Escalate 2 dead letters").dblclick()
    expect(page.get_by_role("status")).to_contain_text("Escalated 2 dead letters.")
    expect(page.get_by_role("cell", name="escalated")).to_have_count(2)
    assert sum(each.endswith("/resolve") for each in sent) == 1
    assert len(app.audited("escalated")) == 2

    tab_to(page, "DL-1")
    expect(page.get_by_text("they know")).to_be_visible()
    tab_to(page, "Retry")
    expect(page.get_by_label("Note")).to_be_focused()
    tab_to(page, "Retry 1 dead letter")
    expect(page.get_by_text("Retried by operator", exact=True).last).to_be_visible()
    assert app.dead_letters()[0].resolution == "manual_retry"


def test_a_second_enter_does_not_resume_another_target(app, page):
    with app.open() as upkeep:
        for target in ("first", "second"):
            app.add_dispatch("http://127.0.0.1:1", target_workflow=target)
            upkeep.targets.pause(target, "moving")
    sign_in(app, page, "operator")
    page.goto("targets")
    button(page, "Resume").first.press("Enter")
    expect(button(page, "Resume")).to_have_count(1)
    expect(page.locator("#main")).to_be_focused()


def test_the_officer_downloads_and_erases_after_a_preview(app, page):
    sign_in(app, page, "privacy_officer")
    page.get_by_role("link", name="Requests", exact=True).click()
    button(page, "New request").click()
    page.get_by_label("Identifier").fill("no address")
    button(page, "Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("That is not one mail address")
    page.get_by_label("Identifier").fill(ADDRESS)
    button(page, "Continue").click()
    with page.expect_download() as download:
        button(page, "Register and download").dblclick()
    assert ADDRESS in zipfile.ZipFile(download.value.path()).read("data.json").decode()
    expect(page.get_by_role("cell", name="access")).to_have_count(1)

    button(page, "New request").click()
    page.get_by_label("Identifier").fill(ADDRESS)
    page.get_by_label("Erasure").check()
    button(page, "Continue").click()
    expect(page.get_by_role("dialog")).to_contain_text("This cannot be undone")
    # As if the click on "Continue" had been the first half of a double click.
    button(page, "Erase for good").dispatch_event("click", {"detail": 2})
    assert button(page, "Erase for good").get_attribute("aria-busy") is None
    assert app.column("SELECT email FROM leads") == [ADDRESS]
    button(page, "Erase for good").dblclick()
    expect(page.get_by_text("The receipt of an erasure request")).to_be_visible()
    assert app.column("SELECT email FROM leads") == [None]
    assert app.count("upkeep.erasures") == app.count("upkeep.requests WHERE type = 'access'") == 1


def test_each_role_is_offered_its_own_actions_and_refused_the_rest(app, page):
    for role, decides, sees_personal_data, manages in [
        ("viewer", False, False, False),
        ("operator", True, False, False),
        ("privacy_officer", False, True, False),
        ("admin", True, False, True),
    ]:
        sign_in(app, page, role)
        assert page.goto("holds").status == (200 if sees_personal_data else 403)
        assert page.goto("accounts").status == (200 if manages else 403)
        page.goto("dead-letters/DL-1")
        expect(button(page, "Retry")).to_have_count(int(decides))
        expect(button(page, "Show payload")).to_have_count(int(sees_personal_data))

    button(page, "Cancel").click()
    expect(button(page, "Cancel 1 dead letter")).to_be_visible()
    with app.open() as upkeep:
        upkeep.users.set_roles("admin", "viewer")
        button(page, "Cancel 1 dead letter").click()
        expect(page.get_by_role("alert")).to_contain_text("This needs the role operator")
        upkeep.users.disable("admin")
    button(page, "Cancel 1 dead letter").click()
    page.wait_for_url("**/sign-in?next=*DL-1")
    assert app.audited("cancelled") == []


def serious_findings(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE)
    found = page.evaluate("axe.run({resultTypes: ['violations']}).then(all => all.violations)")
    return [
        f"{each['id']}: {each['nodes'][0]['html'][:120]}"
        for each in found
        if each["impact"] in ("serious", "critical")
    ]


@pytest.fixture
def link_secret(app):
    with developer_link(app.settings) as secret:
        yield secret


def test_no_page_has_a_serious_axe_finding_or_is_too_wide_for_a_phone(app, page, link_secret):
    with app.open() as upkeep:
        upkeep.holds.place_on_person(ADDRESS, "a dispute")
        [request] = upkeep.privacy.erase(ADDRESS).requests
        upkeep.targets.pause("billing", "a move")
    app.check()
    page.goto(f"sign-in/link#{link_secret}")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    addresses = re.findall(r'href="/console/([\w-]*)"', page.locator("#menu").inner_html())
    assert len(addresses) == 13
    waiting = app.value("SELECT id::text FROM dispatch_errors WHERE next_retry_at > now()")
    addresses += ["sign-in", "nothing", "dead-letters/DL-1", f"requests/{request.reference}"]
    today = app.settings.today()
    addresses += [f"reports/read?first={today}&last={today}"]
    addresses += [f"failing/item?kind=dispatch&id={waiting}"]
    opens_dialog = {"accounts": "Add an account", "dead-letters/DL-1": "Cancel"}
    findings = {}
    for address in addresses:
        page.goto(address)
        for width, scheme in ((1280, "light"), (375, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            findings[address, scheme] = serious_findings(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, address
        if address in opens_dialog:
            button(page, opens_dialog[address]).click()
            expect(page.get_by_role("dialog")).to_be_visible()
            findings[address, "dialog"] = serious_findings(page)
    assert {where: found for where, found in findings.items() if found} == {}
    button(page, "Menu").click()
    expect(page.get_by_role("link", name="Reports")).to_be_visible()
    page.evaluate("document.querySelector('h1').append(document.createElement('button'))")
    assert serious_findings(page) == ["button-name: <button></button>"]
