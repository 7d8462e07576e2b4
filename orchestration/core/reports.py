"""The daily compliance reports, which are kept in Upkeep's home."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from orchestration.audit.chain import verify
from orchestration.core.session import Operations

FiguresByJob = dict[str, dict[str, int]]


class Reports(Operations):
    @property
    def folder(self) -> Path:
        return self._session.settings.home / "reports"

    def write_daily(self, days: Sequence[date]) -> dict[date, FiguresByJob]:
        """Write each day's page and CSV files, and return its figures."""
        # These import pandas, which no other operation should pay for.
        from orchestration.audit.export import write_report
        from orchestration.audit.report import FIGURES, build_report

        session = self._session
        session.sealed_head()
        chain = verify(session.database, session.noted_heads())
        figures = {}
        for day in days:
            with session.reading() as tx:
                report = build_report(tx, session.settings, day, day)
            write_report(report, chain, session.settings, self.folder)
            figures[day] = {
                str(row["job"]): {name: int(row[name]) for name in FIGURES}
                | {"days_without_run": int(row["state"] == "did not run")}
                for row in report.days.to_dict("records")
            }
        return figures
