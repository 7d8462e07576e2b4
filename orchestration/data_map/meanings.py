"""Gives each key its meaning: the one that the settings state, the one default, or none."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from orchestration.common.errors import UsageError
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.links import (
    Link,
    Meaning,
    as_setting,
    find_link,
    foreign_key_with,
    link_along,
    reachable,
    turned_round,
)
from orchestration.database.catalog import ForeignKey
from orchestration.database.problems import Problem
from orchestration.settings.data_map import MapLink
from orchestration.settings.values import suggestion

Entries = Mapping[str, MapEntry]


def find_edges(
    entries: Entries, foreign_keys: Sequence[ForeignKey], with_kin: Sequence[ForeignKey]
) -> list[Link]:
    """A key that only an heir or a parent has completes a stated link, and makes none."""
    stated = {label: entry for label, entry in entries.items() if entry.is_stated}
    edges = [edge for entry in stated.values() for edge in _declared(entry, entries, with_kin)]
    by_table = defaultdict(list)
    for edge in edges:
        pointing = edge.foreign_key or entries[edge.owner if edge.owner_points else edge.member]
        by_table[pointing.table.label].append(edge)
    left = [
        link_along(key, "unstated")
        for key in foreign_keys
        if not _is_stated(key, by_table[key.table.label], entries)
    ]
    inside = [edge for edge in left if edge.member in stated and edge.owner in stated]
    people = {label for label, entry in stated.items() if entry.identifiers}
    people |= {e.owner for e in edges if entries[e.member].same_person and e.meaning != "refers_to"}
    leading = reachable(people, [e for e in edges + inside if e.meaning != "refers_to"])
    for edge in left:
        entry = entries.get(edge.member)
        if entry and not entry.in_question.isdisjoint(edge.columns):
            pass
        elif entry and entry.setting and entry.setting.link == ():
            edge = replace(edge, meaning="refers_to")
        elif entry and edge in inside and _is_default(edge, entry, inside, leading):
            edge = replace(edge, meaning="link")
        edges.append(edge)
    related = (r for e in entries.values() for r in e.related_to if r.owner.label in entries)
    return [*edges, *filter(None, (each.as_edge(with_kin) for each in related))]


def question_about(edge: Link, entries: Entries) -> Problem:
    """For an unstated key between two tables of the map."""
    key, member, owner = edge.foreign_key, entries[edge.member], entries[edge.owner]
    if not key or not member.in_question.isdisjoint(edge.columns):
        text = f"What {edge.member}.{', '.join(edge.columns)} means is an open question"
        return Problem(text, "answer it with `upkeep discover --review`")
    named = as_setting(key)
    lines = (
        f"under {section_of(member)}, write link = [{named}] if such a row belongs to its "
        f"{edge.owner} row, or refers_to = [{named}] if it only refers to it"
    )
    if not (owner.identifiers or member is owner):
        place = json.dumps(f"{member.name or member.label}.{key.columns[-1]}", ensure_ascii=False)
        lines += f"; or, under {section_of(owner)}, owned_by = [{place}] if it owns that row"
    return Problem(f"The map does not say what the key {key} to {edge.owner} means", lines)


def section_of(entry: MapEntry) -> str:
    return f"[map.{entry.name or entry.table.name}]"


def _is_stated(key: ForeignKey, edges: Sequence[Link], entries: Entries) -> bool:
    for edge in edges:
        label, columns = (
            (edge.owner, edge.owner_columns) if edge.owner_points else (edge.member, edge.columns)
        )
        if edge.foreign_key == key or (
            not edge.foreign_key
            and entries[label].table.label == key.table.label
            and {*key.columns} == {*columns}
        ):
            return True
    return False


def _is_default(edge: Link, entry: MapEntry, unstated: Sequence[Link], leading: set[str]) -> bool:
    """The only thing that is ever decided by a name."""
    if entry.identifiers or entry.given_links or entry.part_of or edge.member == edge.owner:
        return False
    rivals = [
        e for e in unstated if e is not edge and e.member == edge.member and e.owner in leading
    ]
    assert edge.foreign_key
    target = _forms_of(edge.foreign_key.target_name)
    names = (name[:-3] for name in edge.columns if name.lower().endswith("_id"))
    is_named_after = any(target & _forms_of(name) for name in names)
    return is_named_after and not rivals and (edge.owner in leading or _is_alone(edge, unstated))


def _is_alone(edge: Link, unstated: Sequence[Link]) -> bool:
    """Where no key leads to a person, a link matters only to holds and rules."""
    return all(each is edge or each.member != edge.member for each in unstated)


def _forms_of(name: str) -> set[str]:
    name = name.lower()
    return {
        name,
        f"{name}s",
        f"{name}es",
        re.sub("y$", "ies", name),
        name.replace("person", "people"),
    }


def _declared(entry: MapEntry, entries: Entries, keys: Sequence[ForeignKey]) -> Iterator[Link]:
    for related in entry.part_of:
        if related.owner.label in entries and (edge := related.as_edge(keys)):
            yield replace(edge, meaning="link")
    links = [_from_setting(entry, given, "link", entries, keys) for given in entry.given_links]
    yield from links
    for key in keys if entry.references else ():
        is_reference = key.table.label == entry.label and key.columns[-1] in entry.references
        if is_reference and not any(link.foreign_key == key for link in links):
            yield link_along(key, "refers_to")
    if not entry.setting or entry.person:
        return
    for given in entry.setting.refers_to:
        if not (given.to or given.clear or foreign_key_with(keys, entry.table, given.column)):
            continue  # without a foreign key, nothing would have followed it
        edge = _from_setting(entry, given, "refers_to", entries, keys)
        if any((link.owner, link.member_key) == (edge.owner, edge.member_key) for link in links):
            raise UsageError(
                f"[{entry.table.setting}]: {', '.join(edge.columns)} is under "
                "both link and refers_to"
            )
        yield edge
    for given in (each for each in entry.setting.open_questions if each.to):
        yield _from_setting(entry, given, "unstated", entries, keys)
    for place in entry.setting.owned_by:
        yield _from_owned_by(entry, place, entries, keys)


def _from_setting(
    entry: MapEntry, given: MapLink, meaning: Meaning, entries: Entries, keys: Sequence[ForeignKey]
) -> Link:
    """A mere reference may lead out of the map."""
    own = [key for key in keys if key.table.label == entry.table.label]
    usable = [key for key in own if meaning == "refers_to" or key.target.label in entries]
    to: Sequence[str] = ()
    if given.to:
        places = [_place(entry, place, entries) for place in given.to]
        owner, to = places[0][0].table, [name for _, name in places if name]
    elif key := foreign_key_with(usable, entry.table, given.column):
        owner = key.target
    elif len(people := _other_tables_of_people(entry, entries)) == 1:
        owner = people[0].table
    else:
        raise UsageError(
            f"{entry.table.setting}.{meaning}: say where it leads, "
            'as { column = "…", to = "NAME" }'
        )
    link = find_link(entry.table, owner, given, to, keys)
    clears = given.column if given.clear else ()
    return replace(link, member=entry.label, meaning=meaning, clears=clears)


def _other_tables_of_people(entry: MapEntry, entries: Entries) -> list[MapEntry]:
    people = (each for each in entries.values() if each.is_person and not each.person)
    return [each for each in people if each.table.label != entry.table.label]


def _from_owned_by(
    entry: MapEntry, place: str, entries: Entries, keys: Sequence[ForeignKey]
) -> Link:
    owner, column = _place(entry, place, entries)
    into_here = [key for key in keys if key.target.label == entry.label]
    if key := foreign_key_with(into_here, owner.table, [column]):
        return turned_round(link_along(key))
    if not column or len(entry.table.key_columns) != 1:
        raise UsageError(f'{entry.table.setting}.owned_by: write "NAME.column", not "{place}"')
    given = MapLink(column=(column,))
    return turned_round(find_link(owner.table, entry.table, given, entry.table.key_columns, keys))


def _place(entry: MapEntry, place: str, entries: Entries) -> tuple[MapEntry, str]:
    """`customer.address_id` as an entry and a column. A table's name will do for the entry's."""
    known = {label: each for label, each in entries.items() if not each.person}
    known |= {each.name: each for each in entries.values() if each.name}
    for name in sorted(known, key=len, reverse=True):
        if place == name or place.startswith(f"{name}."):
            return known[name], place[len(name) + 1 :]
    name = place.partition(".")[0]
    raise UsageError(f"[{entry.table.setting}]: the map has no {name}; {suggestion(name, known)}")
