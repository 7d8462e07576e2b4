"""Tries a's credentials and loads pages as b, in a transaction that is rolled back."""

import json
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client
from django.urls import reverse
from machina.apps.forum.models import Forum
from machina.apps.forum_conversation.models import Topic

from community.fill import url

a, b = json.loads(Path("logins.json").read_text()).values()


def accepts(name: str, password: str) -> bool:
    """A password that leads on to the second factor has been accepted."""
    form = {"login": name, "username": name, "password": password}
    if Client().post("/api/token/", form).status_code == 200:
        return True
    goal = Client().post("/accounts/login/", form).get("Location")
    return goal in (reverse("mfa_authenticate"), "/accounts/profile/")


def password() -> bool:
    """Under the old names, and under whatever the account is called now."""
    now = User.objects.filter(pk=a["id"]).values_list("username", flat=True)
    return any(accepts(name, a["password"]) for name in {*a["names"], *now})


def token() -> bool:
    headers = {"Authorization": f"Token {a['token']}"}
    return Client().get("/api/me/", headers=headers).status_code == 200


def pages() -> bool:
    """Whatever topics and users are left must load; the labels tell whether too much is gone."""
    browser = Client()
    browser.force_login(User.objects.get(pk=b["id"]))
    forum = Forum.objects.get()
    paths = [
        "/",
        "/accounts/email/",
        "/accounts/sessions/",
        "/admin/",
        "/admin/auth/user/",
        "/admin/django_comments/comment/",
        "/member/subscriptions/",
        reverse("forum:forum", args=[forum.slug, forum.pk]),
        *(url("topic", topic) for topic in Topic.objects.all()),
    ]
    for user in User.objects.all():
        paths += [f"/member/profile/{user.pk}/", f"/member/profile/{user.pk}/posts/"]
        paths += [f"/admin/auth/user/{user.pk}/change/", f"/admin/auth/user/{user.pk}/history/"]
    broken = [path for path in paths if browser.get(path).status_code != 200]
    for path in broken:
        print(f"{path} does not load", file=sys.stderr)
    return not broken


def passes(trial: Callable[[], bool]) -> bool:
    with transaction.atomic():
        try:
            return trial()
        except Exception:
            traceback.print_exc()
            return False
        finally:
            transaction.set_rollback(True)


def main() -> None:
    results = {trial.__name__: passes(trial) for trial in (password, token, pages)}
    Path("check.json").write_text(json.dumps(results))
