"""The filters of the two lists of deliveries, as they stand in a URL."""

from typing import Literal

from pydantic import Field

from orchestration.console.dependencies import Fields, ShortText
from orchestration.delivery.dead_letters.entries import Kind
from orchestration.delivery.dead_letters.listing import Filter, ItemFilter

PER_PAGE = 50


class Filters(Fields):
    q: ShortText | None = None
    kind: Kind | None = None
    target: ShortText | None = None
    cause: ShortText | None = None
    state: Literal["open", "resolved"] = "open"
    page: int = Field(1, ge=1, le=1_000_000)

    @property
    def offset(self) -> int:
        return (self.page - 1) * PER_PAGE

    @property
    def failing(self) -> ItemFilter:
        return ItemFilter(self.kind, self.target, self.cause, text=(self.q or "").strip() or None)

    @property
    def dead(self) -> Filter:
        return Filter(**vars(self.failing), is_open=self.state == "open")

    @property
    def narrowing(self) -> dict[str, str]:
        return self.model_dump(include={"q", "kind", "target", "cause"}, exclude_none=True)
