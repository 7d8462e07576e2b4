"""The only code that defines Dagster things. It parses, calls the core, and shows the result."""

import warnings

from dagster import BetaWarning, Definitions

from orchestration.defs import (
    alerts,
    checks,
    dead_letters,
    dispatch,
    history,
    orders,
    outbox,
    preview,
    report,
    requests,
    rules,
    tables,
)
from orchestration.defs.keys import require_known_assets
from orchestration.defs.resource import UpkeepResource
from orchestration.settings import Settings

_PARTS = (
    tables,
    dispatch,
    orders,
    dead_letters,
    rules,
    preview,
    requests,
    outbox,
    checks,
    report,
    history,
    alerts,
)


def assemble(settings: Settings) -> Definitions:
    require_known_assets(settings)
    # Single-run backfills are marked beta. Dagster's minor version is pinned, so they cannot shift.
    with warnings.catch_warnings(action="ignore", category=BetaWarning):
        return Definitions.merge(
            Definitions(resources={"upkeep": UpkeepResource(settings=settings)}),
            *(part.definitions(settings) for part in _PARTS),
        )
