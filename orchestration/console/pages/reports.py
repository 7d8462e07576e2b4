"""Compliance reports, to read, print and download."""

import base64
import hashlib
import io
import re
import zipfile
from datetime import date, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from orchestration.common.errors import ServiceError
from orchestration.console.dependencies import Day, Fields, SignedIn
from orchestration.console.headers import NOTHING_ALLOWED
from orchestration.console.rendering import render, zip_download

router = APIRouter(prefix="/reports")
_DAYS_PER_PAGE = 62


class PeriodFields(Fields):
    first: Day
    last: Day


@router.get("")
def reports(
    request: Request, upkeep: SignedIn, page: Annotated[int, Query(ge=1, le=1_000_000)] = 1
) -> Response:
    written, problem = list[date](), None
    try:
        written = upkeep.audit.written_reports()[(page - 1) * _DAYS_PER_PAGE :]
    except ServiceError as error:  # the other reports need no files
        problem = str(error)
    return render(
        request,
        "reports.html",
        periods=_usual_periods(upkeep.settings.today()),
        written=written[:_DAYS_PER_PAGE],
        has_older=len(written) > _DAYS_PER_PAGE,
        page_number=page,
        problem=problem,
    )


@router.get("/written/{day}")
def read_written(upkeep: SignedIn, day: Day) -> Response:
    return _as_page(upkeep.audit.written_report(day))


@router.get("/read")
def read(upkeep: SignedIn, period: Annotated[PeriodFields, Query()]) -> Response:
    page, *_ = upkeep.audit.report(period.first, period.last).values()
    return _as_page(page)


def _as_page(page: bytes) -> Response:
    # The page is the exported file, which carries its own style. The policy allows just that.
    style = b"".join(re.findall(rb"<style>(.*?)</style>", page, re.DOTALL))
    digest = base64.b64encode(hashlib.sha256(style).digest()).decode()
    policy = f"{NOTHING_ALLOWED}; style-src 'sha256-{digest}'"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


@router.get("/download")
def download(upkeep: SignedIn, period: Annotated[PeriodFields, Query()]) -> Response:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in upkeep.audit.report(period.first, period.last).items():
            archive.writestr(name, file)
    return zip_download(f"compliance-{period.first}_{period.last}", content.getvalue())


def _usual_periods(today: date) -> dict[str, PeriodFields]:
    end_of_last_month = today.replace(day=1) - timedelta(days=1)
    return {
        "The last 7 days": PeriodFields(first=today - timedelta(days=6), last=today),
        "This month": PeriodFields(first=today.replace(day=1), last=today),
        "Last month": PeriodFields(first=end_of_last_month.replace(day=1), last=end_of_last_month),
        "This year": PeriodFields(first=today.replace(month=1, day=1), last=today),
    }
