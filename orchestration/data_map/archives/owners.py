"""The column `upkeep_people`, which says whose a row was and names nobody in the clear."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from uuid import UUID

from orchestration.audit.hashing_keys import LOCAL_KEY_FILE, current_key, key_id, known_keys
from orchestration.data_map.archives.folders import BadFileError
from orchestration.data_map.archives.traits import TraitReader, Traits
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.erased import erased_among
from orchestration.data_map.identities import fingerprint
from orchestration.data_map.names import NameReader
from orchestration.data_map.walk import Row, by_label, each_row, people_behind
from orchestration.database import Transaction
from orchestration.settings import Settings

NOBODY = "[]"
SHORT = 24  # characters of a fingerprint that a file keeps

People = dict[Row, Traits]


@dataclass(frozen=True)
class Owner:
    """A row with identifiers that an archived row belonged to, as short fingerprints."""

    rows: frozenset[str] = frozenset()  # of its table and key
    identities: frozenset[str] = frozenset()
    marks: frozenset[str] = frozenset()
    erased_by: UUID | None = None  # in place of all that, once the person has been erased


def row_name(label: str, key: str) -> str:
    return f"row:{label} {key}"


def mark_names(traits: Traits) -> list[str]:
    return [f"mark:{traits.key} {mark}" for mark in traits.marks]


def erased_by(request: UUID) -> str:
    return json.dumps([{"erased": str(request)}], separators=(",", ":"))


def each_owner(text: str | None) -> list[str]:
    """The column's text as it would be for each of the owners alone."""
    return [json.dumps([each], separators=(",", ":")) for each in json.loads(text or NOBODY)]


def joined(texts: Iterable[str]) -> str:
    return f"[{','.join(text[1:-1] for text in texts)}]"


def with_a_share(owners: list[Owner]) -> list[Owner]:
    """Beside others, an erased person has no share."""
    return [owner for owner in owners if not owner.erased_by] or owners


def is_erased(text: str | None) -> bool:
    """Whether all owners are. Those who are not come first in the list."""
    return str(text).startswith('[{"erased"')


def missing_key(name: str) -> str:
    return (
        f"rows were archived under the key {name}; put it back into UPKEEP_PSEUDONYM_KEYS, "
        f"restore {LOCAL_KEY_FILE} in UPKEEP_HOME, or see `upkeep archive forget`"
    )


def people_of(
    tx: Transaction, settings: Settings, data_map: DataMap, label: str, keys: Collection[str]
) -> dict[str, People]:
    """The people that each live row belongs to. Beside others, an erased person has no share."""
    behind, entries = people_behind(tx, data_map, label, keys), data_map.entries
    traits, erased = People(), set[Row]()
    sharers = by_label(person for above in behind.values() if len(above) > 1 for person in above)
    for table, wanted in by_label(chain(*behind.values())).items():
        found = TraitReader.of_table(tx, settings, entries[table]).read(tx, wanted)
        traits |= {(table, key): each for key, each in found.items()}
        erased.update(each_row({table: erased_among(tx, settings, entries[table], sharers[table])}))
    people = {
        key: {p: traits[p] for p in above - erased or above if p in traits}
        for key, above in behind.items()
    }
    if not (people and entries[label].is_person):
        return people
    # As in a walk, a row with identifiers is another row's only if they name the same person.
    names = NameReader(settings, data_map)
    theirs = {k: names.read(tx, k, each) for k, each in by_label(chain(*people.values())).items()}
    return {
        key: {
            p: each
            for p, each in people[key].items()
            if own.is_of(theirs[p[0]][p[1]], entries[label])
        }
        for key, own in names.read(tx, label, people).items()
    }


class OwnerCodec:
    """Writes owners under the current key, and reads them under any."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def key_id(self) -> str:
        return key_id(self._current)

    def encode(self, people: Mapping[str, People]) -> dict[str, str]:
        """For each row that has owners, the text of its column."""
        distinct = {name: traits for each in people.values() for name, traits in each.items()}
        texts = {name: self._encoded(name[0], traits) for name, traits in distinct.items()}
        return {
            key: f"[{','.join(texts[name] for name in sorted(each))}]"
            for key, each in people.items()
            if each
        }

    def decode(self, text: str | None, labels: Collection[str]) -> list[Owner]:
        """Release 0.2 named an owner by table and key alone, which helps only with `labels`."""
        owners = []
        for each in json.loads(text or NOBODY):
            if isinstance(each, str):
                if any(each.startswith(row_name(label, "")) for label in labels):
                    owners.append(Owner(self.under_all_keys([each])))
            elif "erased" in each:
                owners.append(Owner(erased_by=UUID(each["erased"])))
            elif each["key"] not in self._known:
                raise BadFileError(missing_key(each["key"]))
            else:
                identities, marks = frozenset(each["identities"]), frozenset(each["marks"])
                owners.append(Owner(frozenset([each["row"]]), identities, marks))
        return owners

    def owner(self, labels: Iterable[str], traits: Traits) -> Owner:
        """A row as an owner, in every spelling that a file may have for it."""
        return Owner(
            self.under_all_keys([row_name(label, traits.key) for label in labels]),
            self.under_all_keys(traits.identities),
            self.under_all_keys(mark_names(traits)),
        )

    def under_all_keys(self, names: Collection[str]) -> frozenset[str]:
        return frozenset(fingerprint(key, n)[:SHORT] for key in self._known.values() for n in names)

    def _encoded(self, label: str, traits: Traits) -> str:
        def short(names: Iterable[str]) -> list[str]:
            return sorted(fingerprint(self._current, name)[:SHORT] for name in names)

        owner = {
            "key": self.key_id,
            "row": fingerprint(self._current, row_name(label, traits.key))[:SHORT],
            "identities": short(traits.identities),
            "marks": short(mark_names(traits)),
        }
        return json.dumps(owner, separators=(",", ":"))

    @cached_property
    def _current(self) -> bytes:
        return current_key(self._settings)

    @cached_property
    def _known(self) -> dict[str, bytes]:
        return {self.key_id: self._current} | known_keys(self._settings)
