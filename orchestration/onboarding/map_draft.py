"""Turns what discovery guesses into `[map.NAME]` sections, around what a person has written."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from orchestration.data_map.change_problems import value_problems
from orchestration.data_map.changes import Change
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import AnyTreatment, Field
from orchestration.data_map.links import link_along, reachable, turned_round
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Table, Transaction, catalog
from orchestration.onboarding.key_guesses import likely_links
from orchestration.privacy.detectors import words_of
from orchestration.privacy.discovery import (
    Examined,
    Guess,
    belonging_to,
    examine,
    is_named_for_a_part,
    is_named_for_people,
    is_role,
)
from orchestration.settings import Settings
from orchestration.settings.tables import Constant

_LIST_OF_IDENTIFIERS = re.compile(r"(mail|phone)(_?(address(es)?|numbers?)|s)?$")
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
    keys: dict[str, Any] = field(default_factory=dict)  # identifiers, and what its keys mean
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
                _add_keys(document["map"][draft.name], draft.keys)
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
    settled = {label for label, entry in known.items() if entry.is_stated}
    drafted = {k for k, each in examined.items() if each.guesses or k in belonging} - settled
    owning = [
        key
        for label in sorted(drafted - belonging)
        for key in _owning_keys(examined[label], keys, belonging)
    ]
    meanings = _meanings(DataMap.load(tx, entries), examined, people, settled | drafted, owning)

    def section_keys(label: str) -> dict[str, Any]:
        if label in settled:
            return meanings[label]
        if label in people:
            return _people_in(examined[label], "link" in meanings[label]) | meanings[label]
        owners = [
            f"{names[k.table.label]}.{k.columns[-1]}" for k in owning if k.target.label == label
        ]
        return ({"owned_by": owners} if owners else {}) | meanings[label]

    drafts = []
    for label, each in examined.items():
        if each.guesses or label in drafted or meanings[label]:
            entry, own_keys = known.get(label), section_keys(label)
            others = [
                other["identifiers"]["email"] for other in own_keys.get("people", {}).values()
            ]
            proposals = [
                Proposal(g.field, g.kind, g.reason, _treatment(tx, settings, each, g))
                for g in each.guesses
                if g.field not in others
            ]
            is_ruled = bool(entry and _is_scrubbed_by_a_rule(settings, entry))
            drafts.append(
                TableDraft(
                    names[label], each.table.schema, each.table.name, proposals, own_keys, is_ruled
                )
            )
    return MapDraft(drafts, [label for label, each in examined.items() if not each.is_sampled])


def _meanings(
    data_map: DataMap,
    examined: Mapping[str, Examined],
    people: set[str],
    mapped: set[str],
    owning: Sequence[catalog.ForeignKey],
) -> dict[str, dict[str, list[Any]]]:
    """By table, `link` and `refers_to` for the keys that would be unstated once the draft is in."""
    entries, tables = data_map.entries, mapped & {*examined}
    has_links = {label for label, entry in entries.items() if entry.given_links or entry.part_of}
    by_default = [k for k in data_map.links if k.member not in has_links and not k.owner_points]
    edges = [
        edge
        for edge in data_map.edges
        if edge.meaning == "unstated"
        and edge.foreign_key not in owning
        and {edge.member, edge.owner} <= tables
    ]
    stated = [*data_map.links, *(turned_round(link_along(key)) for key in owning)]
    leading = reachable(people, stated + edges)
    with_data = {k for k in tables if examined[k].guesses or (k in entries and entries[k].has_data)}
    edges = [
        k for k in edges if k.owner in leading or (k.member in leading and k.owner in with_data)
    ]
    # The default holds for a table's only key, so beside a second it has to be written out.
    edges += [link for link in by_default if any(edge.member == link.member for edge in edges)]
    keys = [
        k
        for edge in edges
        if (k := edge.foreign_key) and edge.member not in has_links and edge.owner in leading
    ]
    links = likely_links(keys, people, examined)
    found = defaultdict[str, dict[str, list[Any]]](dict)
    for edge in edges:
        if key := edge.foreign_key:
            meaning = "link" if key in links or edge in by_default else "refers_to"
            named = key.columns[0] if len(key.columns) == 1 else {"column": key.columns}
            found[edge.member].setdefault(meaning, []).append(named)
    return found


def _people_in(each: Examined, is_linked: bool) -> dict[str, Any]:
    """In a table of messages or of events, a second address is that of a second person."""
    identifiers, found = each.identifiers(), dict[str, Any]()
    others = [] if is_named_for_people(each.table) else identifiers.get("email", [])[1:]
    own = {
        kind: [name for name in names if name not in others] for kind, names in identifiers.items()
    }
    found["identifiers"] = {kind: v[0] if len(v) == 1 else v for kind, v in own.items()}
    if is_linked:
        found["same_person"] = bool(_LIST_OF_IDENTIFIERS.search(words_of(each.table.name)))
    if others:
        found["people"] = {
            words_of(name) or name: {"identifiers": {"email": name}} for name in others
        }
    return found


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
    _add_keys(section, {key: value for key, value in place.items() if value} | draft.keys)
    if not (draft.proposals or {*draft.keys} - {"link"}):
        section.add(
            tomlkit.comment("Nothing here looks personal, but its rows belong to a person.")
        )
    _add_proposals(section, draft, "")
    return section


def _add_keys(section: Any, keys: Mapping[str, Any]) -> None:
    for key, value in keys.items():
        if key not in section:
            section[key] = _inline(value)
        elif isinstance(section[key], tomlkit.items.Array):
            section[key].extend(_inline(value))
        else:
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
    value = _inline(how.model_dump()) if isinstance(how, Constant) else tomlkit.string(how)
    if isinstance(section.get("personal"), tomlkit.items.InlineTable):
        section["personal"][name] = value
        section.add(tomlkit.comment(f"{tomlkit.string(name).as_string()} is {why}"))
    else:
        section.setdefault("personal", tomlkit.table())[name] = value
        section["personal"][name].comment(why)


def _inline(value: Any) -> Any:
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    return value
