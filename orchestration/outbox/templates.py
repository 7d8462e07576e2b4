"""Mail templates. A template's first line is the subject, and its second the line for a digest."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from orchestration.common.errors import UsageError
from orchestration.common.redaction import one_line
from orchestration.settings import Settings

_DATE_FORMATS = {"de": "%d.%m.%Y", "en": "%Y-%m-%d"}


@dataclass(frozen=True)
class Rendered:
    subject: str
    summary: str
    body: str


class Templates:
    def __init__(self, settings: Settings) -> None:
        language = settings.outbox.language
        built_in = Path(__file__).with_name("mail") / language
        folders = [folder for folder in (settings.outbox.templates, built_in) if folder]
        self._zone = ZoneInfo(settings.timezone)
        self._date_format = _DATE_FORMATS[language]
        self._jinja = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            finalize=self._as_text,
            trim_blocks=True,
            auto_reload=False,
        )
        self._base_url = settings.base_url

    def render(self, name: str, /, **values: object) -> Rendered:
        try:
            text = self._jinja.get_template(f"{name}.txt").render(values, base_url=self._base_url)
        except jinja2.TemplateError as error:
            raise UsageError(f"the template {name}.txt does not work: {error.message}") from None
        parts = re.fullmatch(r"Subject: (.+)\nSummary: (.+)\n\n(?s:(.*))", text)
        if not parts:
            raise UsageError(
                f"the template {name}.txt must begin with a line `Subject: …`, "
                "a line `Summary: …` and an empty line"
            )
        return Rendered(parts[1][:250], parts[2], parts[3].strip() + "\n")

    def _as_text(self, value: object) -> str:
        if isinstance(value, datetime):
            return value.astimezone(self._zone).strftime(self._date_format)
        return one_line(value)
