"""What a compliance report is made from."""

from datetime import date

from orchestration.audit.verification import Verdict, verify_recent
from orchestration.core.session import Session
from orchestration.health.reports.figures import build_report
from orchestration.health.reports.files import Evidence
from orchestration.presets.overview import overview
from orchestration.privacy.register import requests_open_between


def gather_evidence(
    session: Session, first: date, last: date, chain: Verdict | None = None
) -> Evidence:
    settings = session.settings
    with session.reading() as tx:
        report = build_report(tx, settings, first, last)
        requests = requests_open_between(tx, *settings.day_bounds(first, last))
        tables = overview(tx, settings)
    return Evidence(report, chain or verify_period(session, first, last), requests, tables)


def verify_period(session: Session, first: date, last: date) -> Verdict:
    session.sealed_head()
    period = session.settings.day_bounds(first, last)
    return verify_recent(session.database, session.noted_heads, period)
