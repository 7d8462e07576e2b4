"""Guesses what a person is to a row that points at them, and which rows are an organisation's."""

from enum import IntEnum

from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.pointers import Pointer
from orchestration.onboarding.draft.survey import Survey


class PointerRole(IntEnum):
    """By its claim to the row, weakest first."""

    REFERS = 0
    RECEIVER = 1
    UNCLEAR = 2
    STAFF = 3
    FOUNDER = 4
    AUTHOR = 5
    USER = 6  # beside an author, it is whom the row is about
    ACTOR = 7  # beside a user, who merely reads of it
    CUSTOMER = 8


_BY_NAME = {
    words.REFERS: PointerRole.REFERS,
    words.FOUNDER: PointerRole.FOUNDER,
    words.RECEIVER: PointerRole.RECEIVER,
    words.STAFF: PointerRole.STAFF,
    words.CUSTOMER: PointerRole.CUSTOMER,
    words.ACTOR: PointerRole.ACTOR,
    words.AUTHOR: PointerRole.AUTHOR,
    words.USER: PointerRole.USER,
}


def role_of(survey: Survey, pointer: Pointer) -> PointerRole:
    name, own, target = (
        pointer.role,
        survey.last_word(pointer.table),
        survey.last_word(pointer.target),
    )
    role = next(
        (each for pattern, each in _BY_NAME.items() if pattern.search(name)), PointerRole.UNCLEAR
    )
    is_named_after_target = name.rpartition("_")[2][:5] in (target[:5], "id")
    if is_named_after_target and words.PARTICIPANT.search(target):
        return PointerRole.CUSTOMER
    if name == f"{own}er" or (role == PointerRole.FOUNDER and words.SAID_BY_SOMEBODY.search(own)):
        return PointerRole.AUTHOR  # such as the reviewer of a review
    return PointerRole.USER if role == PointerRole.UNCLEAR and is_named_after_target else role


def is_organisation(survey: Survey, label: str) -> bool:
    """The founder of an organisation does not own what the members keep there."""

    def lists_members(pointer: Pointer) -> bool:
        others = (p for p in survey.pointers[pointer.table] if p.target != label)
        return (
            bool(words.MEMBERSHIP.search(survey.noun(pointer.table)))
            and not (pointer.table == label or words.USER.search(pointer.role))
            and any(words.USER.search(p.role) for p in others)
        )

    if not (pointers := survey.pointers_to[label]) and any(
        role_of(survey, p) == PointerRole.USER for p in survey.pointers[label]
    ):
        return False  # such as the groups of a user
    if words.THREAD.search(survey.noun(label)):
        return False  # a thread's title is in its starter's words, whoever else takes part
    return any(map(lists_members, pointers)) or bool(words.ORGANISATION.search(survey.noun(label)))


def organisation_of(survey: Survey, label: str, *, is_required: bool) -> Pointer | None:
    pointers = (p for p in survey.pointers[label] if p.target != label and not p.when)
    fitting = (p for p in pointers if survey.is_required(p) == is_required)
    return next((p for p in fitting if is_organisation(survey, p.target)), None)


def why_joint(survey: Survey, pointer: Pointer) -> str | None:
    """Why the row may be the organisation's, though one person has made it."""
    noun, pointers = survey.noun(pointer.table), survey.pointers[pointer.table]
    if words.PUBLISHED.search(noun) or (
        words.WRITTEN_TOGETHER.search(noun) and not pointer.is_required
    ):
        return "such rows are often written for everybody"
    if words.API_KEY.search(noun) and pointer.role in ("created_by", "creator"):
        return "an integration of the organisation's may depend on it"
    is_assigned = any("assign" in p.role and p.target == pointer.target for p in pointers)
    whole = organisation_of(survey, pointer.table, is_required=True)
    if is_assigned and whole and role_of(survey, pointer) < PointerRole.CUSTOMER:
        return f"it is work that colleagues assign to each other within {whole.target}"
    return None
