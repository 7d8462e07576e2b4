"""A report as files: one self-contained page, and CSV that is safe in a spreadsheet."""

import csv
import io
import json
from codecs import BOM_UTF8, getwriter
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import jinja2

from orchestration.audit.verification import Verdict
from orchestration.common.spreadsheets import as_text_cell
from orchestration.common.wording import counted
from orchestration.health.reports.figures import (
    FIGURES,
    CheckDay,
    ComplianceReport,
    DutyDay,
    RuleInForce,
)
from orchestration.presets.overview import TableOverview
from orchestration.privacy.register import Request
from orchestration.settings import Settings


@dataclass(frozen=True)
class Evidence:
    report: ComplianceReport
    chain: Verdict
    requests: list[Request]  # those that were open at some time in the period
    tables: list[TableOverview]  # as they are today


def report_files(evidence: Evidence, settings: Settings) -> dict[str, bytes]:
    """By name, the page first."""
    report = evidence.report
    span = "_".join(dict.fromkeys(map(str, (report.first_day, report.last_day))))
    days = sorted((day for duty in report.duties for day in duty.days), key=lambda each: each.day)
    files = {
        ".html": _page(evidence, settings),
        "-duties.csv": _csv(
            DutyDay,
            (vars(day) | {"runs": " ".join(map(settings.run_url, day.runs))} for day in days),
        ),
        "-rules.csv": _csv(
            RuleInForce,
            (vars(rule) | {"settings": _as_json(rule.settings)} for rule in report.rules),
        ),
        "-checks.csv": _csv(CheckDay, map(vars, report.checks)),
    }
    return {f"compliance-{span}{end}": content for end, content in files.items()}


def _as_json(settings: Mapping[str, object]) -> str:
    return json.dumps(settings, sort_keys=True)


def _csv(shape: type, rows: Iterable[Mapping[str, object]]) -> bytes:
    content = _new_file()
    writer = csv.writer(getwriter("utf-8")(content))
    writer.writerow(each.name for each in fields(shape))
    writer.writerows(map(as_text_cell, row.values()) for row in rows)
    return content.getvalue()


def _spans(days: list[date]) -> str:
    """Days in words, with neighbours joined: `2026-01-01 to 2026-01-05, 2026-01-09`."""
    known, one_day = set(days), timedelta(days=1)
    firsts = (day for day in days if day - one_day not in known)
    lasts = (day for day in days if day + one_day not in known)
    return ", ".join(
        str(first) if first == last else f"{first} to {last}"
        for first, last in zip(firsts, lasts, strict=True)
    )


def _page(evidence: Evidence, settings: Settings) -> bytes:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    checks, now = defaultdict(list), datetime.now(UTC)
    for day in evidence.report.checks:
        checks[day.check, day.severity].append(day)
    page = jinja.get_template("page.html").stream(
        **vars(evidence),
        checks=sorted(checks.items()),
        states=Counter(request.state for request in evidence.requests),
        figures=FIGURES,
        spans=_spans,
        counted=counted,
        as_json=_as_json,
        day_of=settings.day_of,
        run_url=settings.run_url,
        is_live=settings.is_live,
        facts=settings.privacy.facts,
        recipients={name: each.description or name for name, each in settings.recipients.items()},
        zone=settings.timezone,
        made_at=now,
    )
    page.dump(content := _new_file(), "utf-8")
    return content.getvalue()


def _new_file() -> io.BytesIO:
    """Written piece by piece, since years of runs would be large as one text."""
    content = io.BytesIO()
    content.write(BOM_UTF8)  # it makes spreadsheets read UTF-8
    return content
