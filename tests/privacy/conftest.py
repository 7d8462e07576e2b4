import pytest

from tests.support.shop import open_shop


@pytest.fixture
def shop(app):
    return open_shop(app)
