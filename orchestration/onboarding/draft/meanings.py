"""Writes what each pointer of a table means, in the words of the settings."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestration.database.queries import identifier
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.deleting import Deletions
from orchestration.onboarding.draft.ownership import Ownership
from orchestration.onboarding.draft.pointers import Pointer
from orchestration.onboarding.draft.questions import Questions
from orchestration.onboarding.draft.roles import PointerRole, organisation_of
from orchestration.onboarding.draft.survey import Survey


@dataclass(frozen=True)
class Meanings:
    survey: Survey
    owners: Ownership
    deletions: Deletions
    questions: Questions
    sections: Mapping[str, str]  # by table

    def of(self, label: str) -> dict[str, Any]:
        """Only what the settings lack."""
        survey, owners, found = self.survey, self.owners, defaultdict[str, list[Any]](list)
        along = [p for p in survey.pointers[label] if p in self.deletions.along]
        for pointer in survey.pointers[label]:
            if not (
                survey.is_stated(pointer) or owners.reached.isdisjoint({label, pointer.target})
            ):
                for meaning, setting in self._stated(
                    pointer, [*owners.links[label], *along]
                ).items():
                    found[meaning] += [] if setting in found[meaning] else [setting]
        entry = survey.entry(label)
        found["open_questions"] += (
            each.column
            for each in self.questions.open.values()
            if each.table == label and "personal" in each.answers
            if not (entry and each.column in entry.in_question)
        )
        found["owned_by"] = [
            f"{self.sections[p.table]}.{p.column}"
            for p in owners.owned_by[label]
            if not self.questions.is_open(p.table, p.column)
        ]
        return {**found, "when_shared": along and "erase"}

    def _stated(self, pointer: Pointer, links: list[Pointer]) -> dict[str, Any]:
        setting, entry = (
            pointer.as_setting(self.sections[pointer.target]),
            self.survey.entry(pointer.table),
        )
        if any(
            self.questions.is_open(p.table, p.column) for p in self._decided_with(pointer, links)
        ):
            return (
                {} if entry and pointer.column in entry.in_question else {"open_questions": setting}
            )
        if pointer in links:
            return self._link(pointer, setting)
        is_part_of_link = pointer.when and any(p.column == pointer.column for p in links)
        if is_part_of_link or pointer in self.owners.owned_by[pointer.target]:
            return {}
        return {"refers_to": self._reference(pointer)}

    def _decided_with(self, pointer: Pointer, links: list[Pointer]) -> list[Pointer]:
        """If the answer about a link is no, another key to a person may take its place."""
        is_rival = (
            pointer in self.owners.to_persons(pointer.table)
            and self.owners.role_of(pointer) >= PointerRole.AUTHOR
        )
        return [pointer, *(links if is_rival else ())]

    def _link(self, pointer: Pointer, setting: Any) -> dict[str, Any]:
        if sql := self._computed(pointer):
            to = f"{self.sections[pointer.target]}.{pointer.target_columns[0]}"
            return {"link": {"sql": sql, "to": to}, "refers_to": self._reference(pointer)}
        if private := self.survey.private_rows(pointer.table):
            whole = setting if isinstance(setting, dict) else {"column": setting}
            return {"link": whole | {"when": {**pointer.when, **private}}}
        return {"link": setting}

    def _computed(self, link: Pointer) -> str | None:
        """A session is that of the admin who acts as somebody, and a team's webhook is nobody's."""
        survey, label = self.survey, link.table
        if (
            link not in self.owners.to_persons(label)
            or len(link.columns) > 1
            or not survey.keys[label]
        ):
            return None
        for other in self.owners.to_persons(label):
            if "impersonat" in other.role and other.target == link.target:
                return f"coalesce({_quoted(other)}, {_quoted(link)})"
        team = organisation_of(survey, label, is_required=False)
        if team and words.CONFIGURATION.search(survey.noun(label)):
            return f"CASE WHEN {_quoted(team)} IS NULL THEN {_quoted(link)} END"
        return None

    def _reference(self, pointer: Pointer) -> Any:
        if pointer in self.deletions.cleared:
            return {"column": pointer.column, "clear": True}
        if pointer.when:
            return {"column": [pointer.column, *pointer.when]}
        return pointer.as_setting("") if pointer.key else pointer.column


def _quoted(pointer: Pointer) -> str:
    return identifier(pointer.column).as_string()
