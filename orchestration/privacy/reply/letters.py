"""Words the reply to a request. What neither the receipt nor the settings say, it leaves out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Literal

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from orchestration.common.errors import ConflictError, UsageError
from orchestration.data_map.entries import MapEntry
from orchestration.privacy.register import Request
from orchestration.settings import Settings
from orchestration.settings.privacy import Language

Subject = Literal["access", "erasure", "extension", "refusal"]
_DATE_FORMATS = {"de": "%d.%m.%Y", "en": "%Y-%m-%d"}


@dataclass(frozen=True)
class StoragePeriod:
    """What a live rule does to a table's personal data."""

    amount: int
    unit: str  # as in the settings: y, mo, d, h, min, s
    after: str | None  # the column that it counts from, if it is a mere column
    deletes: bool
    is_archived: bool  # the rows are then kept in a file
    is_partial: bool  # the rule takes only some rows


Periods = Mapping[str, Sequence[StoragePeriod]]  # by table


class Letters:
    def __init__(self, settings: Settings, periods: Periods, language: Language | None) -> None:
        self._settings, self._periods = settings, periods
        self.language, own = language or settings.privacy.language, settings.privacy.templates
        folders = [
            *([own / self.language, own] if own else []),
            Path(__file__).with_name(self.language),
        ]
        self._jinja = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            finalize=self._as_text,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.today = self._as_text(settings.today())

    def letter(self, request: Request, about: Subject | None = None) -> str:
        """Without `about`, the one for where the request stands."""
        possible = subjects_for(request)
        if not possible or about not in (None, *possible):
            raise ConflictError(
                f"{request.reference} is in the state {request.state}, and has no "
                f"{about or 'answer, extension or refusal'} to write about"
            )
        decision = request.last("extended" if (about or possible[0]) == "extension" else "rejected")
        return self._render(
            about or possible[0],
            request=request,
            receipt=request.receipt,
            received=request.received_on,
            reason=decision.text if decision else "",
        )

    def information(self, entries: Sequence[MapEntry]) -> str:
        """What Art. 15(1) asks for, about these tables."""
        tables = {entry.table.label: self._about(entry) for entry in reversed(entries)}
        return self._render("information", tables=[*reversed(tables.values())])

    def _about(self, entry: MapEntry) -> dict[str, object]:
        given, facts = entry.setting, self._settings.privacy.facts
        return {
            "name": entry.table.label,
            "purpose": given and given.purpose,
            "kinds": list(dict.fromkeys([*entry.identifier_fields, *entry.personal])),
            "source": (given and given.source) or facts.source,
            "periods": self._periods.get(entry.table.label, ()),
            "storage": given and given.storage,
        }

    def _render(self, name: str, /, **values: object) -> str:
        recipients = self._settings.recipients.items()
        common = {
            "facts": self._settings.privacy.facts,
            "recipients": {key: each.description or key for key, each in recipients},
            "today": self.today,
        }
        try:
            text = self._jinja.get_template(f"{name}.txt").render(common | values)
        except jinja2.TemplateError as error:
            raise UsageError(f"the template {name}.txt does not work: {error.message}") from None
        except UnicodeError:
            raise UsageError(f"the template {name}.txt is not UTF-8 text; save it so") from None
        return text.strip() + "\n"

    def _as_text(self, value: object) -> str:
        day = self._settings.day_of(value) if isinstance(value, datetime) else value
        if isinstance(day, date):
            return day.strftime(_DATE_FORMATS[self.language])
        return "" if value is None else str(value)


def subjects_for(request: Request) -> list[Subject]:
    """What a letter can truthfully be about, the latest first."""
    is_answered = request.state in ("done", "held", "unconfirmed")
    fitting: dict[Subject, object] = {
        "refusal": request.state == "rejected",
        request.type: is_answered,
        "extension": request.last("extended"),
    }
    return [subject for subject, fits in fitting.items() if fits]
