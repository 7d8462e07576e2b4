import httpx
import pytest

from tests.support.servers import AUTHORIZED, running_api


@pytest.fixture
def api(app):
    with (
        running_api(app) as url,
        httpx.Client(base_url=url, headers=AUTHORIZED, timeout=30, verify=False) as client,
    ):
        yield client
