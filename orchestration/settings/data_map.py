"""`[map.NAME]`: whose rows a table holds, and what an erasure does with them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from orchestration.settings.tables import AS_LIST, Constant, Fields, KeyedTable, LinkSetting
from orchestration.settings.values import Name, Sql, Text


class MapEntry(KeyedTable):
    identifiers: dict[Name, Fields] = Field(default_factory=dict)
    link: Annotated[tuple[LinkSetting, ...], AS_LIST] | None = None
    owned_by: Fields = ()
    on_erasure: Literal["scrub", "delete", "keep"] = "scrub"
    keep_reason: Text | None = None
    set: dict[Name, Sql] = Field(default_factory=dict)
    mentions: dict[Name, Literal["null"] | Constant] = Field(default_factory=dict)
    secret: Fields = ()
    created: Name | None = None
    purpose: str = ""

    @model_validator(mode="after")
    def _erases_or_says_why_not(self) -> Self:
        if (self.on_erasure == "keep") != bool(self.keep_reason):
            raise ValueError('on_erasure = "keep" and keep_reason go together')
        return self


def with_table_names(entries: Any) -> Any:
    """An entry's name is its table's, unless it says otherwise."""
    if not isinstance(entries, dict):
        return entries
    return {
        name: {"table": name, **entry} if isinstance(entry, dict) else entry
        for name, entry in entries.items()
    }
