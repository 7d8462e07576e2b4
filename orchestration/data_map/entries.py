"""The tables of the data map, as the settings declare them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from pydantic import SecretStr

from orchestration.common.errors import UsageError
from orchestration.data_map.changes import Change
from orchestration.data_map.fields import AnyTreatment, Field
from orchestration.data_map.related import RelatedLink
from orchestration.database import Query, Table
from orchestration.database.queries import identifier
from orchestration.settings import Settings
from orchestration.settings.data_map import MapLink, MapSection, Replacement
from orchestration.settings.tables import Constant


@dataclass(frozen=True)
class MapEntry:
    """A table, or those of its columns that belong to one of its further `people`."""

    table: Table
    identifiers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # fields, by kind
    personal: Mapping[str, AnyTreatment] = field(default_factory=dict)
    on_erasure: Literal["scrub", "delete", "keep"] = "scrub"
    created: Query | None = None  # when a row came to be
    # A stamp says that nothing personal is left, so it is not written while shared rows stay.
    stamps: Mapping[str, str] = field(default_factory=dict)
    stamps_instead: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, str] = field(default_factory=dict)
    classed: frozenset[str] = frozenset()  # further columns that the settings know of
    related_to: tuple[RelatedLink, ...] = ()  # by rules
    scrubbed_along: tuple[str, ...] = ()  # the fields that those rules take for personal
    # For the built-in leads: links that they declare, and columns that only refer.
    part_of: tuple[RelatedLink, ...] = ()
    references: tuple[str, ...] = ()
    name: str | None = None  # in [map]
    setting: MapSection | None = None
    person: str | None = None  # its name under `people`
    has_further_identifiers: bool = False  # in another table, which says `same_person`

    @cached_property
    def label(self) -> str:
        return label_of(self.table, self.person)

    @property
    def is_stated(self) -> bool:
        """Requests read only such entries. The others are known from a rule alone."""
        return bool(self.setting or self.identifiers or self.part_of)

    @property
    def same_person(self) -> bool | None:
        """Whether this table's identifiers are its owner's too. None: the settings do not say."""
        stated = self.setting.same_person if self.setting and not self.person else None
        return False if stated is None and (self.part_of or self.person) else stated

    @cached_property
    def is_person(self) -> bool:
        return self.has_further_identifiers or bool(self.identifiers and not self.same_person)

    @property
    def has_data(self) -> bool:
        return bool(self.personal or self.on_erasure == "delete")

    @property
    def mentions(self) -> Mapping[str, Literal["null"] | Constant | Replacement]:
        """How a person is cut out of each column's text. A kept table stays as it is."""
        return self.setting.mentions if self.setting and self.on_erasure != "keep" else {}

    @property
    def goes_with_any_owner(self) -> bool:
        return bool(self.setting and self.setting.when_shared == "erase" and not self.person)

    @property
    def given_links(self) -> Sequence[MapLink]:
        if not self.setting:
            return ()
        return (self.setting.people[self.person] if self.person else self.setting).link or ()

    @property
    def in_question(self) -> AbstractSet[str]:
        """The columns about which discovery has asked, and nobody has answered."""
        questions = self.setting.open_questions if self.setting else ()
        return {name for each in questions for name in each.column}

    @property
    def only_mentioned(self) -> AbstractSet[str]:
        """`mentions` says what becomes of a name in these, and not what becomes of the rest."""
        if not (given := self.setting):
            return set()
        others = (name for other in given.people.values() for name in other.personal)
        classed = (
            *self.personal,
            *self.identifier_fields,
            *given.not_personal,
            *given.set,
            *others,
        )
        return {*given.mentions} - {Field.parse(name).column for name in classed}

    @property
    def identifier_fields(self) -> list[str]:
        return [name for names in self.identifiers.values() for name in names]

    @property
    def own_fields(self) -> list[str]:
        """The fields that identify this entry's person, or hold that person's data."""
        links = (name for link in self.given_links for name in link.column)
        return list(dict.fromkeys([*links, *self.identifier_fields, *self.personal]))

    @property
    def keep_reason(self) -> str | None:
        return self.setting.keep_reason if self.setting else None

    @property
    def files(self) -> dict[str, SecretStr]:
        """The folder, by field. A column of one of the row's further people is that person's."""
        if not (given := self.setting):
            return {}
        whose = {name: person for person, other in given.people.items() for name in other.personal}
        return {name: url for name, url in given.files.items() if whose.get(name) == self.person}

    @property
    def secret(self) -> Sequence[str]:
        return self.setting.secret if self.setting else ()

    @property
    def known_fields(self) -> AbstractSet[str]:
        """All that somebody has classed, as personal or as not."""
        return {*self.classed, *self.personal, *self.identifier_fields, *self.secret}


def label_of(table: Table, person: str | None) -> str:
    return f"{table.label} ({person})" if person else table.label


def entry_of(change: Change) -> MapEntry:
    """What a rule says about one of its tables."""
    table, link = change.table, change.link
    known = {*map(table.column_name, table.sources), *table.unused, *table.compound_key}
    known |= {*table.not_personal, *table.on_update, *change.set}
    known |= {*link.given.column, *link.given.when} if link and link.given else set()
    return MapEntry(
        table,
        personal=change.personal,
        on_erasure="delete" if link and change.deletes else "scrub",
        classed=frozenset(name for name in known if isinstance(name, str)),
        related_to=(link,) if link else (),
    )


def merged(
    own: Iterable[MapEntry], related: Iterable[MapEntry], settings: Settings
) -> tuple[MapEntry, ...]:
    """One entry for each table. An earlier one wins over a later, and `[map]` over all.

    The entries of `related` tables add an edge, and nothing that a request would act on.
    """
    entries: dict[str, MapEntry] = {}
    for entry in own:
        entries[entry.label] = _merge(entries.get(entry.label, entry), entry)
    for name, given in settings.map.items():
        entry = _from_setting(name, given)
        if known := entries.get(entry.label):
            entry = _over(known, entry, given)
        entries[entry.label] = entry
        entries |= {each.label: each for each in _other_people(entry, given)}
    for entry in related:
        if (known := entries.get(entry.label)) and known.is_stated:
            entry = replace(entry, personal={}, scrubbed_along=tuple(entry.personal))
        entries[entry.label] = _merge(known or entry, entry)
    return tuple(entries.values())


def personal_in_map(settings: Settings, table: Table) -> dict[str, AnyTreatment]:
    return {
        name: how
        for given in settings.map.values()
        if (given.schema_name, given.table) == (table.schema, table.name)
        for personal in (*(each.personal for each in given.people.values()), given.personal)
        for name, how in personal.items()
    }


def _from_setting(name: str, given: MapSection) -> MapEntry:
    table = Table.own(f"map.{name}", given)
    classed = {*given.not_personal, *given.on_update, *given.set, *given.mentions}
    for other in given.people.values():
        classed = classed.union(other.personal, *other.identifiers.values())
    others = (link for other in given.people.values() for link in other.link)
    for link in (*(given.link or ()), *given.refers_to, *others):
        classed = classed.union(link.column, link.when)
    # An erasure removes the file, so the column must not go on naming that file.
    columns = {*given.personal, *classed - {*given.mentions}}
    of_files = [
        name for name in given.files if columns.isdisjoint({name, Field.parse(name).column})
    ]
    return MapEntry(
        table if "key" in given.model_fields_set else table.keyed_by(),
        identifiers=_by_kind(given.identifiers),
        personal={**dict.fromkeys(of_files, "pseudonym"), **given.personal},
        on_erasure=given.on_erasure,
        created=identifier(given.created) if given.created else None,
        set=given.set,
        classed=frozenset(classed),
        name=name,
        setting=given,
    )


def _over(known: MapEntry, entry: MapEntry, given: MapSection) -> MapEntry:
    if known.name:
        raise UsageError(f"[map.{known.name}] and [map.{entry.name}] name the same table")
    key = given.key_columns if "key" in given.model_fields_set else known.table.key_columns
    table = replace(
        known.table,
        setting=entry.table.setting,
        declared=True,
        only=known.table.only or given.only,
        on_update={**known.table.on_update, **given.on_update},
    )
    how = given.on_erasure if "on_erasure" in given.model_fields_set else known.on_erasure
    # A rule scrubs the columns of all the row's people, and an erasure only those of one.
    others = {name for other in given.people.values() for name in other.personal}
    known = replace(known, personal={k: v for k, v in known.personal.items() if k not in others})
    return _merge(replace(entry, table=table.keyed_by(*key), on_erasure=how), known)


def _other_people(entry: MapEntry, given: MapSection) -> Iterator[MapEntry]:
    for person, other in given.people.items():
        yield MapEntry(
            entry.table,
            identifiers=_by_kind(other.identifiers),
            personal=other.personal,
            on_erasure="keep" if given.on_erasure == "keep" else "scrub",
            created=entry.created,
            classed=entry.classed,
            setting=given,
            person=person,
        )


def _by_kind(identifiers: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {kind.lower(): fields for kind, fields in identifiers.items()}


def _merge(first: MapEntry, second: MapEntry) -> MapEntry:
    if first is second:
        return first
    return replace(
        first,
        identifiers={**second.identifiers, **first.identifiers},
        personal={**second.personal, **first.personal},
        created=first.created or second.created,
        stamps=first.stamps or second.stamps,
        stamps_instead=first.stamps_instead or second.stamps_instead,
        set={**second.set, **first.set},
        classed=first.classed | second.classed,
        related_to=first.related_to + second.related_to,
        scrubbed_along=first.scrubbed_along + second.scrubbed_along,
        part_of=first.part_of + second.part_of,
        references=first.references + second.references,
    )
