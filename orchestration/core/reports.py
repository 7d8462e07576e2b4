"""The daily compliance reports, which are kept at UPKEEP_FILES_URL or in Upkeep's home."""

import re
from collections.abc import Sequence
from datetime import date

from orchestration.audit.verification import Verdict, verify_recent
from orchestration.common.errors import NotFoundError
from orchestration.core.session import Operations, Session
from orchestration.data_map.file_store import own_files
from orchestration.health.reports.figures import build_report
from orchestration.health.reports.files import Evidence, report_files
from orchestration.presets.overview import overview
from orchestration.privacy.register import requests_open_between

_PAGE = re.compile(r"reports/compliance-(\d{4}-\d\d-\d\d)\.html")

FiguresByJob = dict[str, dict[str, int]]


class Reports(Operations):
    @property
    def folder(self) -> str:
        settings = self._session.settings
        return "UPKEEP_FILES_URL" if settings.files_url else str(settings.home / "reports")

    def write_daily(self, days: Sequence[date]) -> dict[date, FiguresByJob]:
        """Write each day's page and CSV files, and return its figures."""
        session, store, figures = self._session, own_files(self._session.settings), {}
        chain = _verified(session, days[0], days[-1])
        for day in days:
            evidence = gather_evidence(session, day, day, chain)
            for name, content in report_files(evidence, session.settings).items():
                store.write(f"reports/{name}", content)
            figures[day] = {
                duty.job: duty.totals | {"days_without_run": len(duty.missed)}
                for duty in evidence.report.duties
            }
        return figures

    def written(self) -> list[date]:
        """The days whose reports are kept, newest first."""
        found = map(_PAGE.fullmatch, own_files(self._session.settings).names("reports"))
        return sorted((date.fromisoformat(match[1]) for match in found if match), reverse=True)

    def read_written(self, day: date) -> bytes:
        """The page as it was written."""
        store, name = own_files(self._session.settings), f"reports/compliance-{day}.html"
        if not store.exists(name):
            raise NotFoundError(f"no report is kept for {day}; report_compliance writes it")
        return store.read(name)


def gather_evidence(
    session: Session, first: date, last: date, chain: Verdict | None = None
) -> Evidence:
    settings = session.settings
    with session.reading() as tx:
        report = build_report(tx, settings, first, last)
        requests = requests_open_between(tx, *settings.day_bounds(first, last))
        tables = overview(tx, settings)
    return Evidence(report, chain or _verified(session, first, last), requests, tables)


def prune_reports(session: Session) -> int:
    """They stay as long as the audit records that they were made from."""
    store, oldest = (
        own_files(session.settings),
        session.settings.today() - session.settings.history.audit,
    )
    found = (
        re.fullmatch(r"reports/compliance-([\d-]{10})[-.][a-z.]+", n)
        for n in store.names("reports")
    )
    old = [match[0] for match in found if match and match[1] < str(oldest)]
    for name in old:
        store.remove(name)
    return len(old)


def _verified(session: Session, first: date, last: date) -> Verdict:
    session.sealed_head()
    period = session.settings.day_bounds(first, last)
    return verify_recent(session.database, session.noted_heads, period)
