"""An id that names several entries is refused."""

import httpx
import pytest

from orchestration import Filter, Selection, UsageError
from tests.support.servers import AUTHORIZED, running_api

ADD = """INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details)
         VALUES (%s, %s, 't', 'c', 'e', 1, '{}')"""


@pytest.mark.slow
def test_every_surface_refuses_it_and_takes_the_names_that_it_offers(app, upkeep):
    for entry in (("order", "17"), ("dispatch", "17"), ("order", "DL-1"), ("order", "18")):
        app.sql(ADD, *entry)
    printed = upkeep("dlq", "resolve", "17", "--as", "cancelled")
    assert printed.status == 1
    assert "dispatch:17 (DL-2, dispatch 17, open) or order:17 (DL-1, order 17, open)" in printed.err
    assert "order:DL-1 (DL-3, order DL-1, open) or entry:1 (" in upkeep("dlq", "show", "DL-1").err
    meant = {"order:17": 1, "dispatch:17": 2, "entry:1": 1, "order:DL-1": 3, "18": 4, "dl-2": 2}
    with app.open() as core:
        assert {name: int(core.dead_letters.get(name).id[3:]) for name in meant} == meant

    decision = {"resolution": "escalated", "resolvedBy": "kim"}
    with (
        running_api(app) as url,
        httpx.Client(base_url=f"{url}/dead-letter-queue", headers=AUTHORIZED) as api,
    ):
        assert api.get("/17").status_code == 409
        assert api.patch("/17/resolve", json=decision).status_code == 409
        assert (
            api.post("/resolutions/bulk", json=decision | {"ids": ["18", "17"]}).status_code == 409
        )
        assert {entry.resolution for entry in app.dead_letters()} == {None}
        for name, entry in (("order:17", "DL-1"), ("18", "DL-4")):
            assert api.patch(f"/{name}/resolve", json=decision).json()["data"]["id"] == entry


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: Filter(text=" "), "blank"),
        (lambda _: Filter(kind="message"), "dispatch, order, outbox"),
        (lambda _: Selection("DL-1"), "list of texts"),
        (lambda _: Selection([1]), "list of texts"),
        (lambda app: app.resolve("retry", kind="dispatch"), "manual_retry"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused_with_its_cause(app, call, cause):
    with pytest.raises(UsageError, match=cause):
        call(app)
