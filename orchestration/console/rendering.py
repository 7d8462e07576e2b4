"""The answers that routes give: a template, a notice, a download or a redirect."""

import json
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4
from zoneinfo import ZoneInfo

import humanize
import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from orchestration.audit import Actor
from orchestration.common.roles import ROLES
from orchestration.common.wording import counted, listed
from orchestration.console import wording
from orchestration.console.advice import for_console
from orchestration.settings.console import CONSOLE_PATH

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "counted": counted,
    "listed": listed,
    "number": "{:,}".format,
    "pretty": partial(json.dumps, indent=2, ensure_ascii=False),
    "for_console": for_console,
    "label": wording.label,
    "sentence": wording.sentence,
    "from_now": humanize.naturaltime,
}


def url(page: str, /, **filters: object) -> str:
    given = {name: value for name, value in filters.items() if value}
    return f"{CONSOLE_PATH}{page}?{urlencode(given)}".removesuffix("?")


_TEMPLATES.globals |= {"url": url, "new_id": uuid4, "ROLES": ROLES}


def render(request: Request, template: str, *, status_code: int = 200, **values: Any) -> Response:
    upkeep, login = request.app.state.upkeep, getattr(request.state, "login", None)
    settings = upkeep.settings
    visitor = login and upkeep.acting_as(Actor.signed_in("console", login))
    page = request.url.path.removeprefix(CONSOLE_PATH)
    common = {
        "settings": settings,
        "zone": ZoneInfo(settings.timezone),
        "dagster_url": settings.dagster.public_url or settings.dagster.url,
        "now": datetime.now(UTC),
        "login": login,
        "may": visitor.may if visitor else lambda _: False,
        "csrf_token": request.scope.get("csrftoken", str),
        "page": page,
        "this_page": partial(_with_filters, page, dict(request.query_params)),
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(common | values), status_code)


def notice(text: str) -> Response:
    """The page closes its dialog, says this, and brings itself up to date."""
    return Response(status_code=204, headers={"HX-Trigger": json.dumps({"done": text})})


def zip_download(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.zip"'}
    return Response(content, media_type="application/zip", headers=headers)


def redirect(request: Request, to: str) -> Response:
    if is_from_script(request):
        return Response(status_code=204, headers={"HX-Redirect": to})
    return RedirectResponse(to, 303)


def is_from_script(request: Request) -> bool:
    return "HX-Request" in request.headers


def _with_filters(path: str, current: dict[str, str], /, **changed: object) -> str:
    """The address of this page, at its beginning, with some filters changed."""
    kept = {name: value for name, value in current.items() if name not in ("page", "before")}
    return url(path, **kept | changed)
