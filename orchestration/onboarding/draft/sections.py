"""A draft, and how it goes into the settings file, around what a person has written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from orchestration.data_map.fields import AnyTreatment
from orchestration.onboarding.draft.columns import Proposal
from orchestration.onboarding.draft.questions import Question
from orchestration.settings.tables import Constant

_IS_KEPT = "TODO: check the keep_reason, or remove it and on_erasure if these rows need not stay"
_REPLACEMENT = "erased"  # it breaks no JSON, YAML or array
_LONGEST_LINE = 90


@dataclass(frozen=True)
class TableDraft:
    name: str
    schema: str
    table: str
    proposals: list[Proposal]
    keys: dict[str, Any] = field(default_factory=dict)  # all else that its section gains
    is_ruled: bool = False
    mentions: list[str] = field(default_factory=list)
    answered: list[str] = field(default_factory=list)  # these are no longer open questions


@dataclass(frozen=True)
class MapDraft:
    tables: list[TableDraft]
    not_sampled: list[str]
    questions: list[Question]

    def merged_into(self, text: str) -> str:
        """The settings file with the draft added. Nothing that a person has said is changed."""
        document = tomlkit.parse(text)
        added = tomlkit.document()
        sections = added.add("map", tomlkit.table(is_super_table=True))["map"]
        for draft in self.tables:
            if draft.name in document.get("map", {}):
                _fill(document["map"][draft.name], draft, text)
            else:
                sections[draft.name] = _new_section(draft)
        new = tomlkit.dumps(added)
        merged = "\n\n".join(filter(None, [tomlkit.dumps(document).rstrip(), new.strip()])) + "\n"
        return re.sub(r"\r?\n", "\r\n", merged) if "\r\n" in text else merged


def _new_section(draft: TableDraft) -> Any:
    section = tomlkit.table()
    place = {
        "schema": draft.schema != "public" and draft.schema,
        "table": draft.table != draft.name and draft.table,
    }
    _add_keys(section, {key: value for key, value in place.items() if value})
    if "keep_reason" in draft.keys:
        section.add(tomlkit.comment(_IS_KEPT))
    _fill(section, draft, "")
    return section


def _fill(section: Any, draft: TableDraft, text: str) -> None:
    if draft.answered:
        _drop_questions(section, draft.answered)
    _add_keys(section, draft.keys)
    _add_proposals(section, draft, text)
    for name in draft.mentions:
        section.setdefault("mentions", tomlkit.table())[name] = _inline({"replace": _REPLACEMENT})


def _drop_questions(section: Any, answered: list[str]) -> None:
    def is_open(question: Any) -> bool:
        columns = question["column"] if isinstance(question, dict) else question
        return {*_as_list(columns)}.isdisjoint(answered)

    if left := [*filter(is_open, _as_list(section["open_questions"].unwrap()))]:
        section["open_questions"] = _inline(left)
    else:
        del section["open_questions"]


def _add_keys(section: Any, keys: Mapping[str, Any]) -> None:
    for key, value in keys.items():
        if key not in section:
            section[key] = _inline(value)
        elif isinstance(section[key], tomlkit.items.Array):
            section[key].extend(_inline(each) for each in value if each not in section[key])
        elif isinstance(value, list):
            section[key] = _inline([section[key].unwrap(), *value])


def _add_proposals(section: Any, draft: TableDraft, text: str) -> None:
    for each in draft.proposals:
        why = f"{each.kind}: {each.reason}"
        if each.treatment and not draft.is_ruled:
            _add_personal(section, each.field, each.treatment, why)
            continue
        obstacle = (
            "a rule scrubs this table, so list it yourself"
            if draft.is_ruled
            else 'its constraints allow no treatment, so consider on_erasure = "delete"'
        )
        name = tomlkit.string(each.field).as_string()
        todo = f"TODO: {name} looks personal ({each.kind}); {obstacle}"
        if todo not in text:
            section.add(tomlkit.comment(todo))


def _add_personal(section: Any, name: str, how: AnyTreatment, why: str) -> None:
    value = _inline(how) if isinstance(how, Constant) else tomlkit.string(how)
    why = " ".join(why.split())  # a column's name may hold a line break
    if isinstance(section.get("personal"), tomlkit.items.InlineTable):
        section["personal"][name] = value
        section.add(tomlkit.comment(f"{tomlkit.string(name).as_string()} is {why}"))
    else:
        section.setdefault("personal", tomlkit.table())[name] = value
        section["personal"][name].comment(why)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _inline(value: Any, *, is_inner: bool = False) -> Any:
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(_inline(each, is_inner=True) for each in value)
        return array.multiline(not is_inner and len(array.as_string()) > _LONGEST_LINE)
    if isinstance(value, dict | Constant):
        table = tomlkit.inline_table()
        table.update({key: _inline(each, is_inner=True) for key, each in dict(value).items()})
        return table
    return value
