"""What an unfinished erasure needs in order to go on. It is dropped once that is complete."""

import json
from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, Field

from orchestration.database import Queries, Transaction

SQL = Queries(__file__)
Sort = Literal[
    "distinct",  # such as a full name
    "number",  # such as an IBAN, which two people may share
    "word",  # a user name that may mean anything in a text
    "part of a name",  # counts only where capitalized, and if nobody else has that name
    "text",  # what they wrote; it counts unless somebody else has written just the same
    "quoted",  # the same, from a document of theirs that may quote others
]


class FurtherIdentifier(BaseModel, frozen=True):
    kind: str
    fingerprints: tuple[str, ...]
    hints: tuple[str, ...]


class TellingValue(BaseModel, frozen=True):
    """A value that points to the person, such as a name. `hint` matches a part, at `offset`."""

    fingerprint: str
    hint: str
    offset: int
    length: int
    sort: Sort


class Notes(BaseModel):
    identifiers: list[FurtherIdentifier] = Field(default_factory=list)
    values: list[TellingValue] = Field(default_factory=list)
    has_more_values: bool = False
    # By table and shown key, a fingerprint of each of the person's rows as it was left.
    rows: dict[str, dict[str, str]] = Field(default_factory=dict)
    shared: dict[str, list[str]] = Field(default_factory=dict)
    large_objects: list[int] = Field(default_factory=list)
    stale_statistics: dict[str, datetime] = Field(default_factory=dict)
    # By table, the key up to which an interrupted search found nothing, or "" for all of it.
    clean: dict[str, str] = Field(default_factory=dict)

    @property
    def for_archives(self) -> "Notes":
        """Nothing there tells whether others share a word or a text, so those are not sought."""
        names = [each for each in self.values if each.sort not in ("word", "text", "quoted")]
        return Notes(identifiers=self.identifiers, values=names)


def read_notes(tx: Transaction, request: UUID) -> Notes:
    return Notes.model_validate(tx.value(SQL.read_notes, id=request) or {})


def store_notes(tx: Transaction, request: UUID, notes: Notes) -> None:
    tx.run(SQL.store_notes, id=request, notes=notes.model_dump_json())


def note_clean(tx: Transaction, request: UUID, clean: dict[str, str]) -> None:
    tx.run(SQL.note_clean, id=request, clean=json.dumps(clean))
