"""A report as files: CSV that is safe in a spreadsheet, and one self-contained page."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import jinja2
import pandas as pd

from orchestration.audit.chain import Verdict
from orchestration.audit.report import FIGURES, Report
from orchestration.errors import UsageError
from orchestration.settings import Settings
from orchestration.spreadsheets import as_text_cell


def write_report(report: Report, chain: Verdict, settings: Settings, folder: Path) -> list[Path]:
    span = "_".join(dict.fromkeys(map(str, (report.first_day, report.last_day))))
    links = report.days.runs.map(lambda ids: " ".join(map(settings.run_url, ids)))
    files = {
        ".html": _page(report, chain, settings),
        "-duties.csv": _csv(report.days.assign(runs=links)),
        "-rules.csv": _csv(report.rules),
        "-checks.csv": _csv(report.checks),
    }
    paths = [folder / f"compliance-{span}{ending}" for ending in files]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in zip(paths, files.values(), strict=True):
            # The byte order mark makes spreadsheets read UTF-8.
            path.write_text(content, encoding="utf-8-sig", newline="")
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    return paths


def _csv(frame: pd.DataFrame) -> str:
    return frame.map(as_text_cell).to_csv(index=False, lineterminator="\r\n")


def _spans(days: list[date]) -> str:
    """Days in words, with neighbours joined: `2026-01-01 to 2026-01-05, 2026-01-09`."""
    known, one_day = set(days), timedelta(days=1)
    firsts = (day for day in days if day - one_day not in known)
    lasts = (day for day in days if day + one_day not in known)
    return ", ".join(
        str(first) if first == last else f"{first} to {last}"
        for first, last in zip(firsts, lasts, strict=True)
    )


def _page(report: Report, chain: Verdict, settings: Settings) -> str:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    duties = [
        {
            "name": job,
            "days": days.to_dict("records"),
            "totals": days[FIGURES].sum().to_dict(),
            "missed": list(days.day[days.state == "did not run"]),
            "peak": max(days.due.max(), 1),
        }
        for job, days in report.days.groupby("job", sort=False)
    ]
    checks = [
        {
            "name": name,
            "severity": severity,
            "evaluations": days.evaluations.sum(),
            "failed_on": list(days.day[days.failures > 0]),
        }
        for (name, severity), days in report.checks.groupby(["check", "severity"])
    ]
    return jinja.get_template("report.html").render(
        report=report,
        duties=duties,
        checks=checks,
        figures=FIGURES,
        rules=report.rules.to_dict("records"),
        requests=report.requests.to_dict("records"),
        chain=chain,
        spans=_spans,
        run_url=settings.run_url,
        zone=settings.timezone,
        made_at=datetime.now(UTC),
    )
