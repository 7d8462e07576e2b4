"""The released names still work, and what release 0.1 stored, in the folder 0.1, still opens."""

import json
import re
from pathlib import Path

import httpx
import pytest

from tests.released.surface import surface
from tests.support.servers import AUTHORIZED, running_api

HERE = Path(__file__).parent
HEAD = "16:bab7bb92b133fea551213f073c740a25e1385de8986d9087f8dc007ca4cd9f64"


def released(name):
    return (HERE / name).read_text().splitlines()


@pytest.fixture
def upgraded(app, upkeep, instance):
    """Leads 1 to 4 are pseudonymized, held with an erasure waiting, erased, and warned."""
    app.sql("DROP SCHEMA upkeep, public CASCADE; CREATE SCHEMA public")
    with app.connect() as connection:
        connection.execute((HERE / "0.1/database.sql").read_text())
    app.configure(pseudonym_keys="released-key-0123456789")
    assert upkeep("migrate").status == 0


@pytest.mark.slow
def test_every_released_name_still_exists():
    assert sorted(set(released("surface.txt")) - set(surface())) == []


@pytest.mark.slow
def test_every_released_json_key_is_still_printed(upgraded, upkeep):
    """The file lists the keys whose names the released manual shows."""
    wanted = released("json_keys.txt")
    printed = {
        key
        for command in dict.fromkeys(line.partition(":")[0] for line in wanted)
        for key in keys_in(upkeep(*command.split(), "--json").json, f"{command}:")
    }
    assert sorted(set(wanted) - printed) == []


def keys_in(value, path):
    if isinstance(value, list):
        for each in value:
            yield from keys_in(each, path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path} {key}"
            yield from keys_in(inner, f"{path} {key}")


@pytest.mark.slow
def test_every_released_metric_is_still_offered(app, upgraded):
    with running_api(app) as url:
        text = httpx.get(f"{url}/metrics", headers=AUTHORIZED).text
    assert set(released("metrics.txt")) <= set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))


@pytest.mark.slow
def test_the_stored_chain_pseudonyms_and_queues_are_whole(app, upgraded, upkeep):
    assert upkeep("audit", "verify", "--head", HEAD).status == 0
    assert [
        each["key"] for each in upkeep("lookup", "pseudonymized@example.org", "--json").json
    ] == ["1"]
    status = upkeep("status", "--json").json
    assert status["open_dead_letters"] == {"dispatch": 1, "order": 1, "outbox": 0}
    assert [each["target"] for each in status["pauses"]] == ["down"]
    assert status["messages_waiting"]["mail"] == 1
    assert app.run("warn_lead_progress").due == 0


@pytest.mark.slow
def test_a_stored_hold_protects_its_row_and_a_stored_erasure_waits_for_it(app, upgraded, upkeep):
    assert app.run("pseudonymize_leads").held == 1
    assert app.row("leads", 2).email == "held@example.org"
    [hold] = upkeep("hold", "list", "--json").json
    assert upkeep("hold", "release", hold["id"], "--json").on_receipts("erased") == ["2"]


def test_obligations_in_format_1_apply(app, upkeep):
    app.configure(pseudonym_keys="released-key-0123456789")
    keys = [
        app.add_lead(email=f"{name}@example.org", registered_at="2020-01-01")
        for name in ("other", "held", "erased")
    ]
    report = upkeep("obligations", "apply", HERE / "0.1/obligations.json", "--json")
    assert report.on_receipts("held") == [keys[1]]
    assert report.on_receipts("erased") == [keys[2]]
    [hold] = json.loads((HERE / "0.1/obligations.json").read_text())["holds"]
    assert [each["id"] for each in upkeep("hold", "list", "--json").json] == [hold["id"]]
