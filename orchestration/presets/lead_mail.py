"""The mails about a lead, to its partner or to the manager."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote
from zoneinfo import ZoneInfo

from orchestration.common.errors import UsageError
from orchestration.database import Queries, Table, Transaction
from orchestration.database.problems import Problem, statement_problems, table_problems
from orchestration.outbox import Message
from orchestration.outbox.messages import recipient_id_of_user
from orchestration.outbox.templates import Rendered, Templates
from orchestration.settings import Settings

SQL = Queries(__file__, "leads.sql")

Lead = Mapping[str, Any]


@dataclass(frozen=True)
class _Partner:
    id: str
    email: str | None
    first_name: str | None
    name: str


@dataclass(frozen=True)
class LeadMail:
    settings: Settings
    template: str
    to: Literal["partner", "manager"]
    path: str

    def messages(self, tx: Transaction, leads: Sequence[Lead], now: datetime) -> list[Message]:
        partners = self._partners(tx, leads)
        table = Table.reference(self.settings, "leads").label
        messages = []
        for lead in leads:
            partner = partners.get(lead["assigned_to"])
            address = partner.email if partner else None
            if self.to == "manager":
                address = self.settings.manager_email
            messages.append(
                Message(
                    "mail",
                    self.template,
                    **vars(self._render(lead, partner, now)),
                    recipient=(address or "").strip(),
                    recipient_id=self.recipient_id(lead),
                    about_table=table,
                    about_key=lead["key"],
                )
            )
        return messages

    def recipient_id(self, lead: Lead) -> str:
        if self.to == "manager":
            return "manager"
        owner = lead["assigned_to"]
        return "nobody" if owner is None else recipient_id_of_user(self.settings, owner)

    def problems(self, tx: Transaction, reads: Sequence[str]) -> list[Problem]:
        try:
            self._render({"key": "1", **dict.fromkeys(reads)}, None, tx.now())
        except UsageError as error:
            return [Problem(str(error), "correct the file in outbox.templates")]
        if not (users := self._users(tx)):
            return []
        leads = Table.reference(self.settings, "leads")
        match = SQL.partner_match.format(leads=leads.view(), users=users.view())
        fix = "set columns.id in [tables.users] to the column that leads.assigned_to refers to"
        return table_problems(tx, users) or statement_problems(tx, match, "Finding partners", fix)

    @cached_property
    def _templates(self) -> Templates:
        return Templates(self.settings)

    def _users(self, tx: Transaction) -> Table | None:
        users = Table.reference(self.settings, "users")
        has_owner = Table.reference(self.settings, "leads").has("assigned_to")
        return users if has_owner and (users.declared or users.exists(tx)) else None

    def _partners(self, tx: Transaction, leads: Sequence[Lead]) -> dict[str, _Partner]:
        if not (users := self._users(tx)):
            return {}
        ids = list({lead["assigned_to"] for lead in leads} - {None})
        return {
            row.id: row
            for row in tx.fetch(_Partner, SQL.partners.format(users=users.view()), ids=ids)
        }

    def _render(self, lead: Lead, partner: _Partner | None, now: datetime) -> Rendered:
        deadline, base_url = lead["progress_deadline"], self.settings.base_url
        days_left = -1
        if isinstance(deadline, datetime) and deadline > now:
            zone = ZoneInfo(self.settings.timezone)
            days_left = (deadline.astimezone(zone).date() - now.astimezone(zone).date()).days
        return self._templates.render(
            self.template,
            **lead,
            deadline=deadline,
            days_left=days_left,
            first_name=partner and partner.first_name,
            partner=partner and partner.name,
            link=base_url and base_url + self.path.format(id=quote(str(lead["key"]), safe="")),
        )
