"""What was done about a request. A receipt holds no personal data."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Literal, Self
from uuid import UUID

from pydantic import Field

from orchestration.audit.masking import KeyMask, in_order
from orchestration.common.camel_case import CamelModel
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Transaction
from orchestration.settings import Settings

MOST_KEYS = 100
ARCHIVED = " (archived)"  # after a table's name
OMITTED = "may be somebody else's, and left out"  # by the officer's choice, from an access
LEFT_AS_SHARED = "somebody else's too, and left as it is"
APART_FROM_MENTIONS = ", apart from the columns under `mentions`"

THE_HOLD = "the hold"  # what is accepted, in place of a table
FILES = " (files)"  # after a column's name
MISSING = "not in their folder; is that the right one?"
OUTSIDE = "the value names no file below the folder"

State = Literal[
    "entered", "proposed", "declined",  # nothing has been done yet
    "open", "held", "refused", "copies_remain", "unconfirmed",
    "done", "rejected", "withdrawn",
]  # fmt: skip
StateFilter = Literal[State, "unfinished", "finished"]


class Line(CamelModel):
    """Some rows of one table."""

    table: str
    rows: int
    keys: list[str] = Field(default_factory=list)  # the first `MOST_KEYS`
    column: str | None = None
    note: str = ""

    @classmethod
    def of(
        cls, mask: KeyMask, keys: Collection[str], note: str = "", column: str | None = None
    ) -> Self:
        shown = mask.each(in_order(keys)[:MOST_KEYS])
        return cls(table=mask.table, rows=len(keys), keys=shown, note=note, column=column)

    @classmethod
    def of_shown(
        cls, table: str, keys: Collection[str], note: str = "", column: str | None = None
    ) -> Self:
        """For keys that have passed their mask already."""
        shown = in_order(keys)[:MOST_KEYS]
        return cls(table=table, rows=len(keys), keys=shown, note=note, column=column)

    @property
    def as_choice(self) -> str:
        """How `--only` names a candidate."""
        return f"{self.table}:{self.keys[0]}"

    @property
    def place(self) -> str:
        return f"{self.table}.{self.column}" if self.column else self.table


class Acceptance(CamelModel):
    places: list[str]
    by: str
    reason: str
    at: datetime


class RecipientState(CamelModel):
    """Where a recipient stands."""

    recipient: str
    state: Literal["task", "waiting", "undelivered", "promised", "confirmed", "not needed"]
    by: str | None = None
    at: datetime | None = None

    @property
    def words(self) -> str:
        return {
            "task": "somebody has to do this by hand, and confirm it",
            "waiting": "its webhook has not gone through yet",
            "undelivered": "its webhook was given up; retry its dead letter, or confirm by hand",
            "promised": "it has answered that it will confirm later",
            "confirmed": f"confirmed by {self.by}",
            "not needed": "the person's rows had no value to send",
        }[self.state]

    @property
    def is_missing(self) -> bool:
        return self.state not in ("confirmed", "not needed")


class FileCounts(CamelModel):
    """What has become of the files that the erased rows named."""

    removed: list[Line] = Field(default_factory=list)
    shared: list[Line] = Field(default_factory=list)
    waiting: list[Line] = Field(default_factory=list)
    not_reached: list[Line] = Field(default_factory=list)


class Receipt(CamelModel):
    erased: list[Line] = Field(default_factory=list)
    handed_over: list[Line] = Field(default_factory=list)
    withheld: list[Line] = Field(default_factory=list)  # from an access, by the officer
    kept: list[Line] = Field(default_factory=list)
    held: list[Line] = Field(default_factory=list)
    shared: list[Line] = Field(default_factory=list)
    referring: list[Line] = Field(default_factory=list)  # the map says that they are not theirs
    refused: list[Line] = Field(default_factory=list)
    # One for each row, where the identifier may be that of several people.
    candidates: list[Line] = Field(default_factory=list)
    not_reached: list[Line] = Field(default_factory=list)
    # Rows that may be newer than the request, or somebody else's, so that a person must decide.
    undecided: list[Line] = Field(default_factory=list)
    not_searched: list[str] = Field(default_factory=list)
    left_out: list[Line] = Field(default_factory=list)  # of the search, each with its reason
    own_copies: int = 0
    files: FileCounts = Field(default_factory=FileCounts)
    recipients: list[RecipientState] = Field(default_factory=list)
    accepted: list[Acceptance] = Field(default_factory=list)
    # Tables in which nothing waits any more. Rows that appear there later are new data.
    finished_tables: list[str] = Field(default_factory=list)
    erased_at: datetime | None = None

    @property
    def lines(self) -> list[tuple[str, Line]]:
        """All lines, each with the words for what became of its rows."""
        parts = ["erased", "handed_over", "withheld", "kept", "held", "shared", "referring"]
        parts += ["refused", "undecided", "not_reached", "left_out"]
        lines = [(part.replace("_", " "), line) for part in parts for line in getattr(self, part)]
        lines += [(part.replace("_", " "), line) for part, some in self.files for line in some]
        return lines + [("candidate", line) for line in self.candidates]

    @property
    def found_nobody(self) -> bool:
        return not self.not_searched and all(
            what in ("not reached", "left out") for what, _ in self.lines
        )

    @property
    def unaccepted(self) -> list[str]:
        accepted = {place for each in self.accepted for place in each.places}
        lines = (
            *(line for line in self.undecided if line.note != OMITTED),
            *self.not_reached,
            *self.files.not_reached,
        )
        places = dict.fromkeys([*(line.place for line in lines), *self.not_searched])
        return [place for place in places if place not in accepted]

    def drop_shared(self, tables: Collection[str]) -> None:
        """Before these are listed anew, since their other owners may have been erased too."""
        self.shared = [
            line
            for line in self.shared
            if not (line.table in tables and line.note.startswith(LEFT_AS_SHARED))
        ]

    def state(self, *, searched: bool) -> State:
        if self.refused:
            return "refused"
        if searched and self.unaccepted:
            return "copies_remain"
        if self.held:
            return "held"
        if not searched:
            return "open"
        is_waiting = self.files.waiting or any(each.is_missing for each in self.recipients)
        return "unconfirmed" if is_waiting else "done"


def lines_of(
    tx: Transaction, settings: Settings, entry: MapEntry, keys: Collection[str], note: str = ""
) -> list[Line]:
    """None if there are no keys."""
    if not keys:
        return []
    return [Line.of(replace(mask_of(tx, settings, entry.table), table=entry.label), keys, note)]


def refusal_of(lines: list[Line], cause: str) -> list[Line]:
    """A refusal is on the receipt even if it names no row, or the request would count as done."""
    return lines or [Line(table="any table", rows=0, note=cause)]


def reference(request: UUID) -> str:
    return f"REQ-{request.hex[:10]}"
