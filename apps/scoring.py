"""Compares what a request did with whose the markers are."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from typing import Any

Labels = dict[str, Any]


@dataclass
class Score:
    """Summed over the people. Each list says what went wrong."""

    values: int = 0
    complete: int = 0
    not_erased: list[str] = field(default_factory=list)
    not_handed_over: list[str] = field(default_factory=list)
    false_complete: list[str] = field(default_factory=list)
    others_destroyed: list[str] = field(default_factory=list)
    others_handed_over: list[str] = field(default_factory=list)
    secrets_handed_over: list[str] = field(default_factory=list)
    open_because: list[str] = field(default_factory=list)

    def add_access(self, labels: Labels, name: str, content: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(content)) as file:
            text = "\n".join(file.read(each).decode(errors="replace") for each in file.namelist())
        person = labels["people"][name]
        secrets = {k: v for each in labels["people"].values() for k, v in each["secrets"].items()}
        others = {k: v for k, v in _of_others(labels, name).items() if k not in person["knows"]}
        self.not_handed_over += _described(person["values"], text, is_in=False)
        self.others_handed_over += _described(others, text, is_in=True)
        self.secrets_handed_over += _described(secrets, text, is_in=True)

    def add_erasure(self, labels: Labels, name: str, request: Any, dump: str) -> None:
        own, receipt = labels["people"][name]["values"], request.receipt
        self.values += len(own)
        self.not_erased += _described(own, dump, is_in=True)
        others = _of_others(labels, name) | labels["common"]
        self.others_destroyed += _described(others, dump, is_in=False)
        if request.state != "done":
            self.open_because += receipt.unaccepted or [receipt.refused[0].note]
            return
        self.complete += 1
        named = {line.table for line in (*receipt.kept, *receipt.shared, *receipt.left_out)}
        parts = re.findall(r"^COPY (?:public\.)?(\S+) (.*?)^\\\.$", dump, re.M | re.S)
        rest = "".join(rows for table, rows in parts if table.replace('"', "") not in named)
        self.false_complete += _described(own, rest, is_in=True)[:1]


def _of_others(labels: Labels, name: str) -> dict[str, str]:
    people = labels["people"].items()
    return {k: v for who, each in people if who != name for k, v in each["values"].items()}


def _described(markers: dict[str, str], text: str, *, is_in: bool) -> list[str]:
    return [what for marker, what in markers.items() if (marker in text) == is_in]
