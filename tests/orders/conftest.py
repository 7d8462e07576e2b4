from contextlib import ExitStack
from datetime import timedelta

import pytest

from tests.support.order_services import OutsideService, OwnLedger
from tests.support.servers import AUTHORIZED, running_api


@pytest.fixture
def workflows(app, serve):
    """The receiver of restarts."""
    receiver = serve()
    app.configure(order_restart_url=receiver.url)
    return receiver


@pytest.fixture
def outside(app, serve):
    service = OutsideService()
    app.configure(
        order_service_url=f"{serve(service).url}/api/v1/", orders={"headers": {"X-Tenant": "acme"}}
    )
    return service


@pytest.fixture(params=["ledger", "ledger over HTTP", "outside"])
def service(request, app):
    with ExitStack() as stack:
        if request.param == "ledger over HTTP":
            url = stack.enter_context(running_api(app))
            app.configure(order_service_url=url, orders={"headers": AUTHORIZED})
        yield request.getfixturevalue("outside") if request.param == "outside" else OwnLedger(app)


@pytest.fixture
def wait(app):
    """Lets time pass, for a service and for what Upkeep has noted about it."""

    def pass_time(service, **amount):
        delta = timedelta(**amount)
        service.pass_time(delta)
        app.sql("UPDATE upkeep.order_attempts SET last_failure_at = last_failure_at - %s", delta)

    return pass_time
