from contextlib import ExitStack

import pytest

from tests.support.console import Visitor, add_user, running_console


@pytest.fixture
def visit(app, cheap_hashing):
    """Starts the console on first use, so a test can configure it first. With roles it signs in."""
    with ExitStack() as stack:
        urls = []

        def as_user(name=None, *roles):
            if not urls:
                urls.append(stack.enter_context(running_console(app)))
            visitor = stack.enter_context(Visitor(urls[0]))
            if roles:
                add_user(app, name, *roles)
                assert visitor.sign_in(name).status_code == 303
            return visitor

        yield as_user
