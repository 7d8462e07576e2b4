"""A hold protects the archived rows that belong to its row."""

import pytest

from tests.support.archives import declare, erase, words_in_archive


@pytest.mark.parametrize("held", ["customer", "orders"])
@pytest.mark.slow
def test_an_erasure_waits_though_it_finds_no_live_row_on_hold(shop, held):
    if held == "customer":
        shop.run("tidy")
        shop.sql("UPDATE customer SET email = 'other@example.org' WHERE id = 1")
    else:
        old = {"sql": "date '2020-01-01'"}
        declare(shop, "items_only", table="items", key=["order_id", "line"], counts_from=old)
        shop.run("items_only")
        shop.sql("UPDATE orders SET customer_id = 2 WHERE id = 1")
    shop.sql("DELETE FROM invoices")
    with shop.open() as core:
        hold = core.holds.place(held, "1", "case 1")
        assert (erase(shop).state, words_in_archive()) == ("held", ["ONE", "TWO"])
        _, report = core.holds.release(str(hold.id))
    assert (report.requests[0].state, words_in_archive()) == ("done", ["TWO"])
