"""Which rows belong to which: from the settings, and else from the foreign keys."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.data_map.link_ends import Ends, find_ends, foreign_key_with
from orchestration.database import Query
from orchestration.database.catalog import ForeignKey
from orchestration.database.keys import Key
from orchestration.database.queries import compose, join
from orchestration.errors import UsageError
from orchestration.settings.tables import LinkSetting
from orchestration.settings.values import suggestion

# A column with such a name points at somebody who has to do with a row, and not at its owner.
_ROLE = re.compile(
    r"refer|manag|supervis|boss|approv|assign|review(er|ed)|invit|sponsor|mentor|recommend|"
    r"(updated|modified|changed|edited|deleted|handled|processed)_?by|sales_?rep|"
    r"vorgesetzt|werber|geworben|betreuer|bearbeiter|leiter",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Link:
    """A row of `member` belongs to the row of `owner` whose `owner_key` equals its own."""

    owner: str
    owner_key: Key
    member: str
    member_key: Key
    columns: tuple[str, ...]  # of the member, where it is found by plain columns
    owner_points: bool = False  # `owned_by`: several owners may point at one member
    yields_to: tuple[Key, ...] = ()  # it counts only in rows where these are NULL
    from_rule: bool = False

    @property
    def applies(self) -> Query:
        return join(
            " AND ", [compose("true"), *(compose("NOT {}", k.is_set) for k in self.yields_to)]
        )


def find_links(
    entries: Mapping[str, Entry], foreign_keys: Sequence[ForeignKey], with_kin: Sequence[ForeignKey]
) -> list[Link]:
    """A key that only an heir or a parent has completes a stated link, and makes none."""
    inside = [key for key in foreign_keys if {key.table.label, key.target.label} <= set(entries)]
    links = [link for entry in entries.values() for link in _declared(entry, entries, with_kin)]
    owning = {(link.owner, link.member) for link in links if link.owner_points}
    candidates = [
        link_along(key)
        for key in inside
        if _follows_foreign_keys(entries[key.table.label])
        and key.table.label != key.target.label
        and (key.table.label, key.target.label) not in owning
        and not is_role(key.columns[-1])
    ]
    # A table that leads to no person, such as a list of products, must not compete for its rows.
    people = {label for label, entry in entries.items() if entry.identifiers}
    ruled = {link.owner for link in links}
    owners = reachable(people | ruled, links + candidates)
    for label in entries:
        own = [link for link in candidates if link.member == label and link.owner in owners]
        links += _ranked(own, entries)
    return links


def is_role(column: str) -> bool:
    return bool(_ROLE.search(column))


def reachable(starts: set[str], links: Sequence[Link]) -> set[str]:
    found = set(starts)
    while more := {link.member for link in links if link.owner in found} - found:
        found |= more
    return found


def _follows_foreign_keys(entry: Entry) -> bool:
    """A table with identifiers holds people, and its foreign keys may point at other people."""
    given = entry.setting
    declares_links = entry.related_to or not given or given.link is not None or given.owned_by
    return not (entry.identifiers or declares_links)


def link_along(key: ForeignKey) -> Link:
    return _between(key.target.label, key.table.label, Ends.along(key))


def _between(owner: str, member: str, ends: Ends) -> Link:
    return Link(owner, ends.owner_key, member, ends.member_key, ends.columns)


def _ranked(links: list[Link], entries: Mapping[str, Entry]) -> list[Link]:
    """`customer_id` wins over `recipient_id`, and a link to a person over a link to a thing."""
    links = [link for link in links if _is_named_after(link, entries[link.owner])] or links
    direct = tuple(link.member_key for link in links if entries[link.owner].identifiers)
    return [
        link if entries[link.owner].identifiers else replace(link, yields_to=direct)
        for link in links
    ]


def _is_named_after(link: Link, owner: Entry) -> bool:
    def stem(name: str) -> str:
        plain = re.sub(r"[\W_]", "", name.lower())
        return re.sub(r"(ies|es|en|[seyn])$", "", re.sub(r"(id|uuid|key|no|nr|ref)$", "", plain))

    names = {stem(owner.table.name), stem(owner.name or "")}
    return any(stem(column) in names for column in link.columns)


def _declared(
    entry: Entry, entries: Mapping[str, Entry], foreign_keys: Sequence[ForeignKey]
) -> Iterator[Link]:
    for related in entry.related_to:
        if related.owner.label in entries:
            link = _between(related.owner.label, entry.label, related.completed(foreign_keys).ends)
            yield replace(link, from_rule=True)
    if entry.setting:
        for given in entry.setting.link or ():
            yield _from_link(entry, given, entries, foreign_keys)
        for place in entry.setting.owned_by:
            yield _from_owned_by(entry, place, entries, foreign_keys)


def _from_link(
    entry: Entry, given: LinkSetting, entries: Mapping[str, Entry], keys: Sequence[ForeignKey]
) -> Link:
    inside = [key for key in keys if key.target.label in entries]
    if not given.to and (key := foreign_key_with(inside, entry.table, given.column)):
        return link_along(key)
    people = [each for each in entries.values() if each.identifiers and each is not entry]
    if not given.to and len(people) != 1:
        raise UsageError(
            f'{entry.table.setting}.link: say where it leads, as {{ column = "…", to = "NAME" }}'
        )
    places = [_place(entry, place, entries) for place in given.to] or [(people[0], "")]
    owner, to = places[0][0], [name for _, name in places if name]
    return _between(owner.label, entry.label, find_ends(entry.table, owner.table, given, to, keys))


def _from_owned_by(
    entry: Entry, place: str, entries: Mapping[str, Entry], keys: Sequence[ForeignKey]
) -> Link:
    owner, column = _place(entry, place, entries)
    into_here = [key for key in keys if key.target.label == entry.label]
    if key := foreign_key_with(into_here, owner.table, [column]):
        owner_key, columns = Key.of(*key.columns), tuple(key.target_columns)
    elif column and len(entry.table.key_columns) == 1:
        owner_key, columns = Key((Field.parse(column).value,)), entry.table.key_columns
    else:
        raise UsageError(f'{entry.table.setting}.owned_by: write "NAME.column", not "{place}"')
    return Link(owner.label, owner_key, entry.label, Key.of(*columns), columns, owner_points=True)


def _place(entry: Entry, place: str, entries: Mapping[str, Entry]) -> tuple[Entry, str]:
    """`customer.address_id` as an entry and a column. A table's name will do for the entry's."""
    known = {**entries, **{each.name: each for each in entries.values() if each.name}}
    for name in sorted(known, key=len, reverse=True):
        if place == name or place.startswith(f"{name}."):
            return known[name], place[len(name) + 1 :]
    name = place.partition(".")[0]
    raise UsageError(f"[{entry.table.setting}]: the map has no {name}; {suggestion(name, known)}")
