"""People with a browser, who note down each value that they make up."""

import random

from django.contrib.auth.models import User
from django.test import Client


def word(seed: str) -> str:
    pick = random.Random(seed).choice
    return pick(["qz", "xv", "zh"]) + "".join(pick("aeiou") + pick("dklmnrstv") for _ in range(4))


class Person:
    def __init__(self, key: str) -> None:
        self.key = key
        self.values: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        self.knows: list[str] = []
        self.email = self.value("email address", "{}@example.org")
        self.username = self.value("former username")
        self.given_name = self.name("given name")
        self.surname = self.name("surname")
        self.password = word(f"{key} password") + "-7!"
        self.browser = Client()

    @property
    def user(self) -> User:
        return User.objects.get(username=self.username)

    def mark(self, marker: str, what: str) -> str:
        self.values[marker] = what
        return marker

    def value(self, what: str, shape: str = "{}") -> str:
        return self.mark(shape.format(word(self.key + what)), what)

    def name(self, what: str) -> str:
        return self.mark(word(self.key + what).title(), what)

    def text(self, what: str, sentence: str) -> str:
        """Only the made-up word is the marker, so that it is found in excerpts too."""
        return sentence.format(self.value(what))

    def mention(self, marker: str) -> str:
        self.knows.append(marker)
        return marker

    def submit(self, url: str, **form: object) -> None:
        response = self.browser.post(url, form)
        assert response.status_code == 302, (url, response.status_code, response.text)

    def labels(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("email", "values", "secrets", "knows")}
