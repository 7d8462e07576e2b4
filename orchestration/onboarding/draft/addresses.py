"""Guesses whose the addresses and phone numbers in a table are."""

import re
from dataclasses import dataclass, field

from orchestration.common.wording import words_of
from orchestration.data_map.fields import Field
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.ownership import Ownership
from orchestration.onboarding.draft.pointers import Pointer
from orchestration.onboarding.draft.survey import Survey
from orchestration.privacy.discovery import Guess, by_name, is_named_for_a_part, is_named_for_people


@dataclass
class AddressOwners:
    identifiers: dict[str, list[str]] = field(default_factory=dict)
    same_person: bool | None = None
    of_others: list[str] = field(default_factory=list)  # each is that of a further person


def addresses_in(survey: Survey, ownership: Ownership, label: str) -> AddressOwners:
    found, links, noun = survey.identifiers(label), ownership.links[label], survey.noun(label)
    if not found or survey.entry(label) or label not in ownership.reached:
        return AddressOwners()
    if label in ownership.people:
        # In a table of messages or of events, a second address is that of a second person.
        is_named = is_named_for_people(survey.tables[label].table) or survey.has_password(label)
        is_named |= bool(words.WAY_TO_SIGN_IN.search(noun))
        others = [] if is_named else found.get("email", [])[1:]
        own = {kind: [n for n in names if n not in others] for kind, names in found.items()}
        is_further = bool(links) and not survey.identifiers(links[0].target)
        return AddressOwners(own, is_further if links else None, others)
    if not (links and survey.keys[label]) or links[0].is_history or words.ADDRESS_BOOK.search(noun):
        return AddressOwners()
    if links[0].target in ownership.persons and words.IDENTIFIER_LIST.search(noun):
        main = {kind: [n for n in names if "->" not in n][:1] for kind, names in found.items()}
        main = {kind: names for kind, names in main.items() if names}
        return AddressOwners(main, True) if main else AddressOwners()
    return _beside_an_owner(survey, ownership, links[0], found.get("email", []))


def beside_address(survey: Survey, label: str, address: str) -> list[Guess]:
    """The fields that go with it: `to_name` with `to_email`, and a form with its `email`."""
    part = Field.parse(address)
    start = re.sub(r"_?(e_?)?mail(_address)?$", "", words_of((part.path or [part.column])[-1]))
    if part.path:
        return [] if start or len(part.path) > 1 else [Guess(part.column, "email", "")]
    others = (name for name in survey.texts(label) if name != address)
    if start:
        return [
            Guess(name, "name", "") for name in others if words_of(name).startswith(f"{start}_")
        ]
    guesses = (by_name(name, survey.tables[label].columns[name], True, True) for name in others)
    return [each for each in guesses if each and each.kind in ("name", "phone")]


def _beside_an_owner(
    survey: Survey, ownership: Ownership, link: Pointer, fields: list[str]
) -> AddressOwners:
    result, table = AddressOwners(), survey.tables[link.table].table
    is_direct = link.target in ownership.persons and not link.when
    is_message = words.SENT_TO_SOMEBODY.search(survey.noun(link.table)) and len(fields) == 1
    describes_owner = is_named_for_a_part(table) or link.table in ownership.persons
    for name in (
        () if describes_owner or words.WAY_TO_SIGN_IN.search(survey.noun(link.table)) else fields
    ):
        owned, agreeing, ownerless = survey.agreement(link, name) if is_direct else (0, 0, 0)
        is_named = words.ABOUT_SOMEBODY_ELSE.search(f"{words_of(table.name)}_{words_of(name)}")
        if is_message and not owned:  # all of it is its recipient's
            result.identifiers, result.same_person = {"email": [name]}, False
        elif agreeing < owned / 2 if owned else is_named:
            result.of_others.append(name)
        elif ownerless and not result.identifiers:  # such as a guest's order
            result.identifiers, result.same_person = {"email": [name]}, False
    return result
