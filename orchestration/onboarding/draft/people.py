"""Guesses in which tables a row stands for a person, so that a request starts there."""

from orchestration.common.wording import words_of
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.roles import PointerRole, is_organisation, role_of
from orchestration.onboarding.draft.survey import Survey
from orchestration.privacy.discovery import is_named_for_a_part, is_named_for_people


def tables_of_people(survey: Survey) -> set[str]:
    """Among those that the map does not have yet."""
    new = [label for label in survey.tables if not survey.entry(label)]
    named = {label for label in new if _is_named_for_people(survey, label)}
    known = named | {label for label, entry in survey.map.entries.items() if entry.is_person}
    named -= {label for label in named if _is_kept_by_a_user(survey, label, known)}
    return named | {
        label
        for label in new
        if _has_address_of_its_own(survey, label) and not is_organisation(survey, label)
        if not (is_named_for_a_part(survey.tables[label].table) and survey.pointers_to[label])
        if not _hangs_on(survey, label, known - {label}, frozenset())
    }


def _is_named_for_people(survey: Survey, label: str) -> bool:
    noun = survey.last_word(label)
    is_named = is_named_for_people(survey.tables[label].table) or words.PARTICIPANT.search(noun)
    if not (is_named or noun.endswith("user")) or any(p.is_history for p in survey.pointers[label]):
        return False
    lists = (
        p.table
        for p in survey.pointers_to[label]
        if words.IDENTIFIER_LIST.search(survey.noun(p.table))
    )
    return any(map(survey.identifiers, (label, *lists)))


def _is_kept_by_a_user(survey: Survey, label: str, people: set[str]) -> bool:
    """Whether the table is something like a user's address book, or logins at other services."""
    pointers = (p for p in survey.pointers[label] if p.target in people - {label})
    users = [p for p in pointers if role_of(survey, p) == PointerRole.USER]
    if words.WAY_TO_SIGN_IN.search(noun := survey.noun(label)):
        return bool(users)
    return bool(words.ADDRESS_BOOK.search(noun)) and any(p.is_required for p in users)


def _has_address_of_its_own(survey: Survey, label: str) -> bool:
    def is_own(name: str) -> bool:
        if "->" in name:
            return bool(words.FILLED_IN_BY_SOMEBODY.search(survey.noun(label)))
        has_values = "@" in "".join(survey.tables[label].values(name))
        return has_values or bool(words.OWN_ADDRESS.search(words_of(name)))

    if words.SETTING.search(survey.noun(label)):
        return False
    return any(map(is_own, survey.identifiers(label).get("email", ())))


def _hangs_on(survey: Survey, label: str, people: set[str], seen: frozenset[str]) -> bool:
    for pointer in () if label in seen else survey.pointers[label]:
        if pointer.target in people:
            least = PointerRole.UNCLEAR if pointer.is_required else PointerRole.AUTHOR
            if role_of(survey, pointer) >= least:
                return True
            continue
        is_part = pointer.is_required and not is_organisation(survey, pointer.target)
        if is_part and _hangs_on(survey, pointer.target, people, seen | {label}):
            return True
    return False
