"""The tables of the data map, as the settings declare them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace
from typing import Literal

from orchestration.data_map.changes import Change
from orchestration.data_map.fields import AnyTreatment
from orchestration.data_map.link_ends import RelatedLink
from orchestration.database import Query, Table
from orchestration.database.queries import identifier
from orchestration.errors import UsageError
from orchestration.settings import Settings
from orchestration.settings.data_map import MapEntry


@dataclass(frozen=True)
class Entry:
    table: Table
    identifiers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # fields, by kind
    personal: Mapping[str, AnyTreatment] = field(default_factory=dict)
    on_erasure: Literal["scrub", "delete", "keep"] = "scrub"
    created: Query | None = None  # when a row came to be
    # As in a `Change`. They say that nothing is left, so shared rows that stay hold them back.
    stamps: Mapping[str, str] = field(default_factory=dict)
    stamps_instead: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, str] = field(default_factory=dict)
    classed: frozenset[str] = frozenset()  # further columns that the settings know of
    related_to: tuple[RelatedLink, ...] = ()  # by a rule's `related`
    name: str | None = None  # in [map]
    setting: MapEntry | None = None

    @property
    def label(self) -> str:
        return self.table.label

    @property
    def identifier_fields(self) -> list[str]:
        return [name for names in self.identifiers.values() for name in names]

    @property
    def keep_reason(self) -> str | None:
        return self.setting.keep_reason if self.setting else None

    @property
    def known_fields(self) -> AbstractSet[str]:
        """All that somebody has classed, as personal or as not."""
        secret = self.setting.secret if self.setting else ()
        return {*self.classed, *self.personal, *self.identifier_fields, *secret}


def entries_of_rule(change: Change, related: Sequence[Change]) -> list[Entry]:
    """What a rule says about its tables."""
    return [
        _entry_of(change),
        *(
            replace(
                _entry_of(each),
                on_erasure="delete" if each.deletes else "scrub",
                related_to=(each.link,) if each.link else (),
                # A row with an address of its own, such as a contact, is a person of its own.
                identifiers={"email": mails} if (mails := _mail_fields(each)) else {},
            )
            for each in related
        ),
    ]


def merged(implied: Iterable[Entry], settings: Settings) -> tuple[Entry, ...]:
    """One entry for each table. An earlier one wins over a later, and `[map]` over all."""
    entries: dict[str, Entry] = {}
    for entry in implied:
        entries[entry.label] = _merge(entries.get(entry.label, entry), entry)
    for name, given in settings.map.items():
        entry = _from_setting(name, given)
        if known := entries.get(entry.label):
            if known.name:
                raise UsageError(f"[map.{known.name}] and [map.{name}] name the same table")
            key = given.key_columns if "key" in given.model_fields_set else known.table.key_columns
            table = replace(
                known.table,
                setting=entry.table.setting,
                declared=True,
                only=known.table.only or given.only,
                on_update={**known.table.on_update, **given.on_update},
            )
            says_how = "on_erasure" in given.model_fields_set
            how = given.on_erasure if says_how else known.on_erasure
            entry = _merge(replace(entry, table=table.keyed_by(*key), on_erasure=how), known)
        entries[entry.label] = entry
    return tuple(entries.values())


def personal_in_map(settings: Settings, table: Table) -> dict[str, AnyTreatment]:
    return {
        name: how
        for given in settings.map.values()
        if (given.schema_name, given.table) == (table.schema, table.name)
        for name, how in given.personal.items()
    }


def _entry_of(change: Change) -> Entry:
    table = change.table
    known = {*map(table.column_name, table.sources), *table.unused, *table.compound_key}
    known |= {*table.not_personal, *table.on_update, *change.set}
    known |= {*change.link.given.column} if change.link else set()
    classed = frozenset(name for name in known if isinstance(name, str))
    return Entry(table, personal=change.personal, classed=classed)


def _mail_fields(change: Change) -> tuple[str, ...]:
    return tuple(
        name
        for name, how in change.personal.items()
        if re.search(r"mail(_?addr(ess)?)?$", name, re.IGNORECASE) and how != "derived"
    )


def _from_setting(name: str, given: MapEntry) -> Entry:
    table = Table.own(f"map.{name}", given)
    return Entry(
        table if "key" in given.model_fields_set else table.keyed_by(),
        identifiers={kind.lower(): fields for kind, fields in given.identifiers.items()},
        personal=given.personal,
        on_erasure=given.on_erasure,
        created=identifier(given.created) if given.created else None,
        set=given.set,
        classed=frozenset({*given.not_personal, *given.on_update, *given.set, *given.mentions}),
        name=name,
        setting=given,
    )


def _merge(first: Entry, second: Entry) -> Entry:
    if first is second:
        return first
    # Only `related` and `[map]` say what an erasure does.
    says_how = first.setting or first.related_to or first.identifiers
    return replace(
        first,
        identifiers={**second.identifiers, **first.identifiers},
        personal={**second.personal, **first.personal},
        on_erasure=first.on_erasure if says_how else second.on_erasure,
        created=first.created or second.created,
        stamps=first.stamps or second.stamps,
        stamps_instead=first.stamps_instead or second.stamps_instead,
        set={**second.set, **first.set},
        classed=first.classed | second.classed,
        related_to=first.related_to + second.related_to,
    )
