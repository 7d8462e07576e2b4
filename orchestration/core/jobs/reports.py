"""The daily compliance reports, which are kept at UPKEEP_FILES_URL or in Upkeep's home."""

import re
from collections.abc import Sequence
from datetime import date

from orchestration.core.operations import Operations
from orchestration.core.session import Session
from orchestration.core.shared.evidence import gather_evidence, verify_period
from orchestration.data_map.file_store import own_files
from orchestration.health.reports.files import report_files

FiguresByJob = dict[str, dict[str, int]]


class Reports(Operations):
    @property
    def folder(self) -> str:
        settings = self._session.settings
        return "UPKEEP_FILES_URL" if settings.files_url else str(settings.home / "reports")

    def write_daily(self, days: Sequence[date]) -> dict[date, FiguresByJob]:
        """Write each day's page and CSV files, and return its figures."""
        session, store, figures = self._session, own_files(self._session.settings), {}
        chain = verify_period(session, days[0], days[-1])
        for day in days:
            evidence = gather_evidence(session, day, day, chain)
            for name, content in report_files(evidence, session.settings).items():
                store.write(f"reports/{name}", content)
            figures[day] = {
                duty.job: duty.totals | {"days_without_run": len(duty.missed)}
                for duty in evidence.report.duties
            }
        return figures


def prune_reports(session: Session) -> int:
    """Reports stay as long as the audit records that they were made from."""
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
