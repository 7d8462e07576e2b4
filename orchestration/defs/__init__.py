"""The only code that defines Dagster things."""

from dagster import Definitions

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
    return Definitions.merge(*(part.definitions(settings) for part in parts))
