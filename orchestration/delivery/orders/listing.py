"""Gets every eligible order out of a list that has a limit but no offset."""

from collections.abc import Sequence
from dataclasses import replace

from orchestration.common.errors import ServiceError
from orchestration.delivery.orders.service import EligiblePage, OrderService

_LIMITS = (100, 1000, 10_000, 100_000)
# The list holds only orders below the count asked for, and exhausted ones must be in it.
_ANY_COUNT = 1000
_CAPS_ARE_MULTIPLES_OF = 10


def list_eligible(service: OrderService, max_retries: int, statuses: Sequence[str]) -> EligiblePage:
    page, limit = _longest_page(service, statuses)
    length = _length(page)
    if length >= page.total:
        return replace(page, may_be_cut=length == limit)
    # A service that drops orders after it has applied the limit also shortens a shorter page.
    # A service that caps its list leaves the shorter page whole.
    if limit >= page.total and (
        not length or _length(service.eligible(length, _ANY_COUNT, statuses)) < length
    ):
        return page
    # Orders with few retries fall due soonest, so narrower lists bring out those that are hidden.
    failures = {failure.order_id: failure for failure in page.failures}
    for below in range(1, max_retries + 2):
        failures |= {f.order_id: f for f in service.eligible(limit, below, statuses).failures}
    found = len(failures) + len(page.unreadable)
    # Otherwise the dropped orders are simply the last ones.
    is_capped = limit < page.total or found > length or length % _CAPS_ARE_MULTIPLES_OF == 0
    hidden = max(page.total - found, 0) if is_capped else 0
    return EligiblePage(list(failures.values()), page.total, page.unreadable, hidden)


def _longest_page(service: OrderService, statuses: Sequence[str]) -> tuple[EligiblePage, int]:
    page, limit = service.eligible(_LIMITS[0], _ANY_COUNT, statuses), _LIMITS[0]
    for larger in _LIMITS[1:]:
        # Some services give the page's length as the total, and some shorten a full page.
        if max(_length(page), page.total) < limit:
            break
        try:
            page, limit = service.eligible(larger, _ANY_COUNT, statuses), larger
        except ServiceError:
            break
    return page, limit


def _length(page: EligiblePage) -> int:
    return len(page.failures) + len(page.unreadable)
