"""The filters of the two lists of deliveries, as they stand in a URL."""

from typing import Literal

from pydantic import Field

from orchestration.console.dependencies import Fields, Line
from orchestration.delivery.dead_letters.entries import Kind
from orchestration.delivery.listing import Search


class Filters(Fields):
    q: Line | None = None
    kind: Kind | None = None
    target: Line | None = None
    cause: Line | None = None
    state: Literal["open", "resolved"] = "open"
    page: int = Field(1, ge=1, le=1_000_000)

    @property
    def search(self) -> Search:
        return Search(self.kind, self.target, self.cause, self.q, is_open=self.state == "open")

    @property
    def narrowing(self) -> dict[str, str]:
        return self.model_dump(include={"q", "kind", "target", "cause"}, exclude_none=True)
