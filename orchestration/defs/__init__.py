"""The only code that defines Dagster things."""

import warnings

from dagster import BetaWarning, Definitions

from orchestration.defs import (
    checks,
    dead_letters,
    dispatch,
    failures,
    history,
    orders,
    outbox,
    report,
    retention,
)
from orchestration.settings import Settings


def assemble(settings: Settings) -> Definitions:
    parts = (dispatch, orders, dead_letters, retention, outbox, checks, report, history, failures)
    # Single-run backfills are marked beta. Dagster's minor version is pinned, so they cannot shift.
    with warnings.catch_warnings(action="ignore", category=BetaWarning):
        return Definitions.merge(*(part.definitions(settings) for part in parts))
