"""Gets every eligible order out of a list that has a limit but no offset."""

from collections.abc import Sequence

from orchestration.errors import ServiceError
from orchestration.orders.service import OrderService, Page

_LIMITS = (100, 1000, 10_000, 100_000)
# The list holds only orders below the count asked for, and exhausted ones must be in it.
_ANY_COUNT = 1000


def list_eligible(service: OrderService, max_retries: int, statuses: Sequence[str]) -> Page:
    """Its `total` is above its length if the service would not show them all."""
    page, limit = _longest_page(service, statuses)
    if _length(page) >= page.total:
        return page
    # Orders with few retries fall due soonest, so narrower lists bring out those that are hidden.
    failures = {failure.order_id: failure for failure in page.failures}
    for below in range(1, max_retries + 2):
        failures |= {f.order_id: f for f in service.eligible(limit, below, statuses).failures}
    return Page(list(failures.values()), page.total, page.unreadable)


def _longest_page(service: OrderService, statuses: Sequence[str]) -> tuple[Page, int]:
    page, limit = service.eligible(_LIMITS[0], _ANY_COUNT, statuses), _LIMITS[0]
    for larger in _LIMITS[1:]:
        # Some services give the page's length as the total, so only a short page is the end.
        if _length(page) < limit:
            break
        try:
            page, limit = service.eligible(larger, _ANY_COUNT, statuses), larger
        except ServiceError:
            break
    return page, limit


def _length(page: Page) -> int:
    return len(page.failures) + len(page.unreadable)
