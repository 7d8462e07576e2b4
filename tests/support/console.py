"""The console on a real server, and a visitor who uses it over HTTP as its pages do."""

import html
import json
import re
from contextlib import contextmanager
from uuid import uuid4

import httpx

from orchestration.console.app import create_server
from tests.support.servers import running_api

PASSWORD = "correct horse battery"


@contextmanager
def running_console(app):
    with running_api(app, create_server) as url:
        yield f"{url}/console"


def add_user(app, name, *roles):
    with app.open() as upkeep:
        upkeep.users.add(name, PASSWORD, *roles)


def words(answer):
    """A page's text, without its markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def hidden_fields(answer):
    fields = {}
    for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', answer.text):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields


def notice(answer):
    assert answer.status_code == 204, answer.text
    return json.loads(answer.headers["HX-Trigger"])["done"]


class Visitor(httpx.Client):
    def __init__(self, url, verify=False, **more):  # loading the system's certificates takes long
        super().__init__(base_url=url, timeout=60, verify=verify, **more)

    def sign_in(self, name, password=PASSWORD, **more):
        [self.token] = hidden_fields(self.get("/sign-in"))["csrftoken"]
        fields = {"csrftoken": self.token, "name": name, "password": password, **more}
        return self.post("/sign-in", data=fields)

    def submit(self, path, /, **fields):
        headers = {"X-CSRFToken": self.token, "HX-Request": "true"}
        return self.post(path, data={"once": uuid4()} | fields, headers=headers)

    def confirm(self, dialog, **typed):
        """Sends the form that a dialog holds."""
        assert dialog.status_code == 200, dialog.text
        [path] = re.findall(
            r'<form (?:hx-post|data-download action)="/console([^"]+)"', dialog.text
        )
        return self.submit(path, **hidden_fields(dialog) | typed)
