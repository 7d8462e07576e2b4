"""`[map.NAME]`: whose rows a table holds, and what an erasure does with them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from orchestration.settings.credentials import Secret
from orchestration.settings.tables import (
    AS_LIST,
    Constant,
    FieldNames,
    KeyedTable,
    LinkSetting,
    Treatment,
)
from orchestration.settings.values import FieldName, Name, Section, Sql, Text


class MapLink(LinkSetting):
    clear: bool = False

    @model_validator(mode="after")
    def _has_a_column_to_clear(self) -> Self:
        if self.clear and self.sql:
            raise ValueError("clear needs a column, and cannot empty sql")
        return self


Links = Annotated[tuple[MapLink, ...], AS_LIST]


class Replacement(Section):
    replace: str


class OtherPerson(Section):
    """The columns of a row that belong to somebody other than its owner."""

    identifiers: dict[Name, FieldNames] = Field(default_factory=dict)
    link: Links = ()
    personal: dict[FieldName, Treatment] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not (self.identifiers or self.link):
            raise ValueError("say whose these columns are, with identifiers or link")
        return self


class MapSection(KeyedTable):
    identifiers: dict[Name, FieldNames] = Field(default_factory=dict)
    link: Links | None = None
    owned_by: FieldNames = ()
    refers_to: Links = ()
    when_shared: Literal["keep", "erase"] | None = None
    open_questions: Links = ()
    same_person: bool | None = None
    people: dict[Name, OtherPerson] = Field(default_factory=dict)
    on_erasure: Literal["scrub", "delete", "keep"] = "scrub"
    keep_reason: Text | None = None
    set: dict[Name, Sql] = Field(default_factory=dict)
    mentions: dict[Name, Literal["null"] | Constant | Replacement] = Field(default_factory=dict)
    secret: FieldNames = ()
    created: Name | None = None
    files: dict[FieldName, Secret] = Field(default_factory=dict)  # the folder, by column
    purpose: str = ""
    source: str = ""
    storage: str = ""

    @model_validator(mode="after")
    def _does_not_contradict_itself(self) -> Self:
        if (self.on_erasure == "keep") != bool(self.keep_reason):
            raise ValueError('on_erasure = "keep" and keep_reason go together')
        if self.same_person and not (self.identifiers and (self.link or self.owned_by)):
            raise ValueError("same_person needs identifiers, and link or owned_by")
        if both := {*self.files} & {*self.not_personal}:
            raise ValueError(f"{min(both)} is under files, so it cannot be under not_personal")
        if self.people and self.on_erasure == "delete":
            raise ValueError(
                'on_erasure = "delete" would take the columns of the other `people` too; scrub them'
            )
        return self


def with_table_names(entries: Any) -> Any:
    """An entry's name is its table's, unless it says otherwise."""
    if not isinstance(entries, dict):
        return entries
    return {
        name: {"table": name, **entry} if isinstance(entry, dict) else entry
        for name, entry in entries.items()
    }
