from contextlib import closing
from datetime import timedelta

import pytest

from orchestration.common.errors import ServiceError
from orchestration.common.http import Caller
from tests.support.servers import endless, raw, trickle

SHORT_OF_ITS_BODY = b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"


@pytest.fixture
def caller():
    with closing(Caller("It", timedelta(seconds=1))) as made:
        yield made


@pytest.mark.slow
def test_headers_that_trickle_do_not_outlast_the_deadline(caller, serve):
    with pytest.raises(ServiceError, match=r"^It did not answer \(TimeoutError\)$"):
        caller.call("GET", serve(trickle(b"HTTP/1.1 200 OK\r\nX-Slow: ")).url)
    assert caller.call("GET", serve((200, {"a": 1})).url).json() == {"a": 1}


@pytest.mark.parametrize("answer", [endless, trickle(SHORT_OF_ITS_BODY), raw(SHORT_OF_ITS_BODY)])
def test_the_status_stands_whatever_becomes_of_the_body(caller, serve, answer):
    answered = caller.call("POST", serve(answer).url)
    assert answered.ok
    with pytest.raises(ServiceError, match="did not answer with JSON"):
        answered.json()
