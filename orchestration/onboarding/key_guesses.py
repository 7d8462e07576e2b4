"""Guesses from their names what foreign keys mean. A person reads the result before it counts."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from orchestration.database.catalog import ForeignKey
from orchestration.privacy.detectors import words_of
from orchestration.privacy.discovery import Examined, is_role

# Whoever founded one does not own what its members keep in it.
_ORGANISATION = re.compile(
    r"(^|_)(org|organi[sz]ation|team|tenant|company|companie|workspace|group|firma|firmen)s?$"
)
_ACCOUNT = re.compile(r"^(customer|user|account|member|kunden?|benutzer)(_|$)")


def likely_links(
    keys: Sequence[ForeignKey], people: Collection[str], examined: Mapping[str, Examined]
) -> list[ForeignKey]:
    """Those by which a row probably belongs to what it points at. The others only refer."""
    by_table = defaultdict(list)
    for key in keys:
        is_own = key.table.label == key.target.label
        if not (is_own or is_role(key.columns[-1]) or _ORGANISATION.search(words_of(key.name))):
            by_table[key.table.label].append(key)
    return [
        key
        for label, own in by_table.items()
        for key in (
            _of_person(own, people) if label in people else _of_thing(own, people, examined[label])
        )
    ]


def _of_person(keys: Sequence[ForeignKey], people: Collection[str]) -> list[ForeignKey]:
    """An order with a guest's address is still its customer's; an employee is not their store's."""
    accounts = (key for key in keys if _ACCOUNT.search(words_of(key.columns[-1])))
    return [key for key in accounts if key.target.label in people][:1]


def _of_thing(
    keys: Sequence[ForeignKey], people: Collection[str], table: Examined
) -> list[ForeignKey]:
    """`customer_id` wins over `recipient_id`, and a key to a person over one to a thing."""
    direct = _named_or_all([key for key in keys if key.target.label in people])
    if any(table.columns[key.columns[-1]].not_null for key in direct):
        return direct
    return direct + _named_or_all([key for key in keys if key.target.label not in people])


def _named_or_all(keys: list[ForeignKey]) -> list[ForeignKey]:
    return [key for key in keys if _stem(key.target_name) in map(_stem, key.columns)] or keys


def _stem(name: str) -> str:
    plain = re.sub(r"(id|uuid|key|no|nr|ref)$", "", re.sub(r"[\W_]", "", name.lower()))
    return re.sub(r"(ies|es|en|[seyn])$", "", plain)
