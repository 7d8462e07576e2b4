import pytest

from tests.support.archives import ITEMS, declare
from tests.support.shop import open_shop


@pytest.fixture
def shop(app):
    """The shop, with a rule `tidy` that archives orders and their items."""
    declare(open_shop(app), "tidy", table="orders", counts_from="placed", related=[ITEMS])
    return app
