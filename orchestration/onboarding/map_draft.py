"""Turns what discovery guesses into `[map.NAME]` sections, around what a person has written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from orchestration.data_map.change_problems import value_problems
from orchestration.data_map.changes import Change
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import AnyTreatment, Field
from orchestration.data_map.links import is_role
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Table, Transaction, catalog
from orchestration.privacy.detectors import words_of
from orchestration.privacy.discovery import (
    Examined,
    Guess,
    belonging_to,
    examine,
    is_named_for_a_part,
    is_named_for_people,
)
from orchestration.settings import Settings
from orchestration.settings.tables import Constant

# Tried in turn, where NULL is not allowed.
_CONSTANTS = {
    "S": ("erased", "erased@example.invalid", "0", ""),
    "D": ("1900-01-01",),
    "I": ("0.0.0.0",),
    "N": ("0",),
    "A": ("{}",),
    "U": ("{}", ""),
}


@dataclass(frozen=True)
class Proposal:
    field: str
    kind: str
    reason: str
    treatment: AnyTreatment | None  # None: the constraints allow none


@dataclass(frozen=True)
class TableDraft:
    name: str
    schema: str
    table: str
    proposals: list[Proposal]
    keys: dict[str, Any] = field(default_factory=dict)  # identifiers and links, for a new section
    is_ruled: bool = False


@dataclass(frozen=True)
class MapDraft:
    tables: list[TableDraft]
    not_sampled: list[str]

    def merged_into(self, text: str) -> str:
        """The settings file with the draft added. Nothing that it says is changed."""
        document = tomlkit.parse(text)
        added = tomlkit.document()
        sections = added.add("map", tomlkit.table(is_super_table=True))["map"]
        for draft in self.tables:
            if draft.name in document.get("map", {}):
                _add_proposals(document["map"][draft.name], draft, text)
            else:
                sections[draft.name] = _new_section(draft)
        new = tomlkit.dumps(added)
        merged = "\n\n".join(filter(None, [tomlkit.dumps(document).rstrip(), new.strip()])) + "\n"
        return re.sub(r"\r?\n", "\r\n", merged) if "\r\n" in text else merged


def draft_map(tx: Transaction, settings: Settings, entries: Sequence[Entry]) -> MapDraft:
    known = {entry.label: entry for entry in entries}
    classed = {label: entry.known_fields for label, entry in known.items()}
    examined = {
        each.table.label: each for each in examine(tx, settings.privacy.phone_region, classed)
    }
    keys = [k for k in catalog.foreign_keys(tx) if {k.table.label, k.target.label} <= set(examined)]
    declared = {label for label, entry in known.items() if entry.identifiers and label in examined}
    people = _starting_tables(examined, keys, declared)
    belonging = belonging_to(people, keys)
    names = _section_names([each.table for each in examined.values()], known)

    def section_keys(each: Examined) -> dict[str, Any]:
        if each.table.label in people:
            identifiers = {
                kind: v[0] if len(v) == 1 else v for kind, v in each.identifiers().items()
            }
            link = _link_of(each, keys, people)
            return {"identifiers": identifiers} | ({"link": link} if link else {})
        owners = [
            f"{names[key.table.label]}.{key.columns[-1]}"
            for key in _owning_keys(each, keys, belonging)
        ]
        return {"owned_by": owners} if owners and each.table.label not in belonging else {}

    drafts = []
    for label, each in examined.items():
        entry = known.get(label)
        is_settled = entry and (entry.setting or entry.identifiers or entry.related_to)
        if each.guesses or (label in belonging and not is_settled):
            proposals = [
                Proposal(g.field, g.kind, g.reason, _treatment(tx, settings, each, g))
                for g in each.guesses
            ]
            own_keys = {} if is_settled else section_keys(each)
            is_ruled = bool(entry and _is_scrubbed_by_a_rule(settings, entry))
            drafts.append(
                TableDraft(
                    names[label], each.table.schema, each.table.name, proposals, own_keys, is_ruled
                )
            )
    return MapDraft(drafts, [label for label, each in examined.items() if not each.is_sampled])


def _starting_tables(
    examined: Mapping[str, Examined], keys: Sequence[catalog.ForeignKey], declared: set[str]
) -> set[str]:
    """Those whose rows are people. The phone number in someone's address is no second person."""
    candidates = {label: each for label, each in examined.items() if each.identifiers()}
    certain = declared | {
        label
        for label, each in candidates.items()
        if is_named_for_people(each.table)
        or ("email" in each.identifiers() and not is_named_for_a_part(each.table))
    }
    belonging = belonging_to(certain, keys)
    return certain | {
        label
        for label, each in candidates.items()
        if label not in belonging and not _owning_keys(each, keys, belonging)
    }


def _owning_keys(
    each: Examined, keys: Sequence[catalog.ForeignKey], belonging: set[str]
) -> list[catalog.ForeignKey]:
    """An order owns the address that it points at, but not the warehouse."""
    return [
        key
        for key in keys
        if key.target.label == each.table.label and is_named_for_a_part(each.table)
        if key.table.label in belonging and not is_role(key.columns[-1])
    ]


def _link_of(each: Examined, keys: Sequence[catalog.ForeignKey], people: set[str]) -> str | None:
    """An order with a guest's address is still its customer's; an employee is not their store's."""
    for key in keys:
        is_to_person = key.table.label == each.table.label and key.target.label in people - {
            key.table.label
        }
        if is_to_person and re.search(
            r"^(customer|user|account|member|kunden?|benutzer)(_|$)", words_of(key.columns[-1])
        ):
            return key.columns[-1]
    return None


def _is_scrubbed_by_a_rule(settings: Settings, entry: Entry) -> bool:
    """Such a rule takes its columns from the map, and would act on a guess the same night."""
    takes_them = (
        rule.action == "scrub"
        and not rule.personal
        and (rule.schema_name, rule.table) == (entry.table.schema, entry.table.name)
        for rule in settings.rules.values()
    )
    return bool(entry.stamps) or any(takes_them)


def _section_names(tables: Sequence[Table], known: Mapping[str, Entry]) -> dict[str, str]:
    names = {label: entry.name for label, entry in known.items() if entry.name}
    for table in tables:
        name = re.sub(r"\W", "_", table.label)
        while table.label not in names and name in names.values():
            name += "_"
        names.setdefault(table.label, name)
    return names


def _treatment(
    tx: Transaction, settings: Settings, each: Examined, guess: Guess
) -> AnyTreatment | None:
    part = Field.parse(guess.field)
    column, key = each.columns[part.column], catalog.best_key(tx, each.table)
    if column.is_generated:
        return "derived"
    if part.path or column.name in key:
        return "null" if part.path else None
    candidates: list[AnyTreatment] = ["null"]
    if not column.in_unique_index:
        candidates += [Constant(constant=text) for text in _CONSTANTS.get(column.category, ())]
    elif column.category == "S" and key:
        candidates.append("placeholder")
    table, pseudonyms = each.table.keyed_by(*key), Pseudonyms(settings)
    for how in candidates:
        if not any(value_problems(tx, Change(table, personal={column.name: how}), pseudonyms, "")):
            return "pseudonym" if how == "placeholder" else how
    return None


def _new_section(draft: TableDraft) -> Any:
    section = tomlkit.table()
    place = {
        "schema": draft.schema != "public" and draft.schema,
        "table": draft.table != draft.name and draft.table,
    }
    for key, value in {**place, **draft.keys}.items():
        if value:
            section[key] = _inline(value) if isinstance(value, dict) else value
    if not (draft.proposals or draft.keys):
        section.add(
            tomlkit.comment("Nothing here looks personal, but its rows belong to a person.")
        )
    _add_proposals(section, draft, "")
    return section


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
    value = _inline(how.model_dump()) if isinstance(how, Constant) else tomlkit.string(how)
    if isinstance(section.get("personal"), tomlkit.items.InlineTable):
        section["personal"][name] = value
        section.add(tomlkit.comment(f"{tomlkit.string(name).as_string()} is {why}"))
    else:
        section.setdefault("personal", tomlkit.table())[name] = value
        section["personal"][name].comment(why)


def _inline(values: Mapping[str, object]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table
