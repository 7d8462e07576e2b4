"""Guesses which tables hold people, and along which pointers other rows belong to them."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum

from orchestration.data_map.credentials import is_table_of_credentials
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.pointers import Pointer
from orchestration.onboarding.draft.questions import Question, Questions
from orchestration.onboarding.draft.survey import Survey
from orchestration.privacy.discovery import is_named_for_a_part, is_named_for_people
from orchestration.wording import words_of


class Role(IntEnum):
    """What a person is to a row that points at them, by its claim to the row."""

    REFERS = 0
    RECEIVER = 1
    UNCLEAR = 2
    STAFF = 3
    FOUNDER = 4
    AUTHOR = 5
    USER = 6  # beside an author, it is whom the row is about
    CUSTOMER = 7


class Ownership:
    def __init__(self, survey: Survey, questions: Questions) -> None:
        self._survey, self._questions = survey, questions
        self.links = defaultdict[str, list[Pointer]](list)
        self.owned_by = defaultdict[str, list[Pointer]](list)
        self.people = self._tables_of_people()
        self.reached = {*self.people, *survey.map.of_people} & {*survey.tables}
        # A profile stands for its person, as when posts point at an account and not at its login.
        self.persons = self.people | {
            k for k in self.reached if survey.map.entries.get(k) and survey.map.entries[k].is_person
        }
        self._add_profiles()
        for label in survey.tables:
            self._link_to_person(label)
        while self._link_to_parents() or self._add_parts():
            pass

    def role_of(self, pointer: Pointer) -> Role:
        role = pointer.role
        for pattern, found in (
            (words.REFERS, Role.REFERS),
            (words.FOUNDER, Role.FOUNDER),
            (words.RECEIVER, Role.RECEIVER),
            (words.STAFF, Role.STAFF),
            (words.CUSTOMER, Role.CUSTOMER),
            (words.AUTHOR, Role.AUTHOR),
            (words.USER, Role.USER),
        ):
            if pattern.search(role):
                return found
        noun = self._survey.noun(pointer.target).rpartition("_")[2]
        return Role.USER if role.rpartition("_")[2][:5] in (noun[:5], "id") else Role.UNCLEAR

    def impersonator(self, link: Pointer) -> Pointer | None:
        """A session in which an admin acts as somebody has the admin's address and browser."""
        others = (p for p in self.to_persons(link.table) if p.target == link.target)
        is_plain = len(link.columns) == 1 and self._survey.keys[link.table]
        return next((p for p in others if "impersonat" in p.role and is_plain), None)

    def to_persons(self, label: str) -> list[Pointer]:
        return [p for p in self._open(label) if p.target in self.persons and not p.when]

    def _open(self, label: str) -> list[Pointer]:
        """Those that may become a link."""
        survey = self._survey
        found = [p for p in survey.pointers[label] if p.target != label and not survey.is_stated(p)]
        # Rows without a key are named by their one link.
        return [p for p in found if survey.keys[label] or not p.when]

    def _is_free(self, label: str) -> bool:
        """Nothing says yet whose its rows are."""
        has_links = any(link.member == label for link in self._survey.map.links)
        return not (has_links or self.links[label] or self.owned_by[label])

    def _tables_of_people(self) -> set[str]:
        survey = self._survey
        named = {k for k in survey.tables if not survey.entry(k) and self._is_named_for_people(k)}
        stated = {k for k, entry in survey.map.entries.items() if entry.is_person}
        named -= {label for label in named if self._is_address_book(label, named | stated)}

        def hangs_on_somebody(label: str, seen: frozenset[str] = frozenset()) -> bool:
            return label not in seen and any(
                self.role_of(p) >= Role.AUTHOR
                or (p.is_required and self.role_of(p) >= Role.UNCLEAR)
                if p.target in named | stated
                else p.is_required
                and not self._is_organisation(p.target)
                and hangs_on_somebody(p.target, seen | {label})
                for p in survey.pointers[label]
            )

        return named | {
            label
            for label, each in survey.tables.items()
            if not (
                survey.entry(label)
                or self._is_organisation(label)
                or (is_named_for_a_part(each.table) and survey.pointers_to[label])
            )
            if self._has_address_of_its_own(label) and not hangs_on_somebody(label)
        }

    def _is_named_for_people(self, label: str) -> bool:
        survey, noun = self._survey, self._survey.noun(label)
        lists = (
            p
            for p in survey.pointers_to[label]
            if words.IDENTIFIER_LIST.search(survey.noun(p.table))
        )
        is_named = is_named_for_people(survey.tables[label].table) or noun.endswith("user")
        has_identifiers = survey.identifiers(label) or any(
            survey.identifiers(p.table) for p in lists
        )
        return bool(is_named and has_identifiers) and not any(
            p.is_history for p in survey.pointers[label]
        )

    def _is_address_book(self, label: str, people: set[str]) -> bool:
        pointers = (p for p in self._survey.pointers[label] if p.target in people - {label})
        is_private = any(p.is_required and self.role_of(p) == Role.USER for p in pointers)
        return is_private and bool(words.ADDRESS_BOOK.search(self._survey.noun(label)))

    def _has_address_of_its_own(self, label: str) -> bool:
        survey = self._survey
        is_form = words.FILLED_IN_BY_SOMEBODY.search(survey.noun(label))
        return any(
            is_form
            if "->" in name
            else words.OWN_ADDRESS.search(words_of(name))
            or "@" in "".join(survey.tables[label].values(name))
            for name in survey.identifiers(label).get("email", ())
        )

    def _is_organisation(self, label: str) -> bool:
        """Whoever founded one does not own what its members keep in it."""
        survey = self._survey
        if not survey.pointers_to[label] and any(
            self.role_of(p) == Role.USER for p in survey.pointers[label]
        ):
            return False  # such as the groups of a user
        has_members = any(
            words.MEMBERSHIP.search(survey.noun(p.table))
            and not words.USER.search(p.role)
            and any(
                words.USER.search(q.role) for q in survey.pointers[p.table] if q.target != label
            )
            and "role" not in p.role
            for p in survey.pointers_to[label]
            if p.table != label
        )
        return has_members or bool(words.ORGANISATION.search(survey.noun(label)))

    def _add_profiles(self) -> None:
        survey = self._survey
        for pointer in (p for label in sorted(self.persons) for p in self._open(label)):
            target, each = pointer.target, survey.tables[pointer.target]
            if target in self.persons or not words.PROFILE.search(survey.noun(target)):
                continue
            if self._is_organisation(target) or not survey.has_no_repeats(pointer):
                continue
            has_name = any(words.USER_NAME.search(words_of(name)) for name in each.columns)
            is_sure = has_name or survey.is_one_to_one(pointer) or is_named_for_a_part(each.table)
            text = f"Is the row of {target} that it points at this person's own?"
            question = Question(
                pointer.table,
                pointer.column,
                text,
                "no two sampled rows share one",
                ("owned_by", "refers_to"),
                "refers_to",
            )
            if is_sure or self._questions.ask(question):
                self._own(pointer)
        self.persons |= {
            label for label in self.reached if words.PROFILE.search(survey.noun(label))
        }
        for label in survey.tables:
            is_profile = words.PROFILE.search(survey.noun(label)) or is_named_for_people(
                survey.tables[label].table
            )
            if is_profile and any(
                survey.is_one_to_one(p) and self.role_of(p) == Role.USER
                for p in self.to_persons(label)
            ):
                self.persons.add(label)

    def _link_to_person(self, label: str) -> None:
        survey, noun = self._survey, self._survey.noun(label)
        pointers = self.to_persons(label)
        if history := [p for p in pointers if p.is_history and self._is_free(label)]:
            return self._link(*history)
        is_about_others = any(
            p.is_history or (p.when and words.LOG.search(noun)) for p in survey.pointers[label]
        )
        if (
            not (pointers and self._is_free(label))
            or is_about_others
            or self._is_organisation(label)
        ):
            return None
        if label in self.people or (label in self.persons and survey.entry(label)):
            return self._link(
                *[p for p in pointers if self.role_of(p) == Role.USER and survey.is_one_to_one(p)][
                    :1
                ]
            )
        receivers = [p for p in pointers if self.role_of(p) == Role.RECEIVER]
        if receivers and words.SENT_TO_SOMEBODY.search(noun):
            return self._link(receivers[0])
        best = max(pointers, key=lambda p: (self.role_of(p), p.is_required))
        return self._link(best) if self._belongs(best, len(pointers) == 1) else None

    def _belongs(self, pointer: Pointer, is_alone: bool) -> bool:
        survey, label, role = self._survey, pointer.table, self.role_of(pointer)
        if role == Role.REFERS or is_table_of_credentials(survey.tables[label].table.name):
            return role != Role.REFERS
        why_joint = self._why_joint(pointer)
        if role >= Role.AUTHOR and not why_joint:
            return True
        users = {
            p.table
            for p in survey.pointers_to[label]
            if p.table != label and self.to_persons(p.table)
        }
        is_likely = pointer.is_required and not why_joint and (is_alone or role >= Role.FOUNDER)
        if not survey.texts(label) or (is_likely and role == Role.FOUNDER and not users):
            return is_likely
        evidence = [
            pointer.evidence,
            "every row has one" if pointer.is_required else "a row can do without",
        ]
        evidence += [why_joint] if why_joint else []
        evidence += [f"people also use it through {', '.join(sorted(users)[:3])}"] if users else []
        return self._ask_whether_link(pointer, "; ".join(evidence), is_likely=is_likely)

    def _why_joint(self, pointer: Pointer) -> str | None:
        """Why the row may be the organisation's, though one person has made it."""
        survey, noun = self._survey, self._survey.noun(pointer.table)
        if words.PUBLISHED.search(noun) or (
            words.WRITTEN_TOGETHER.search(noun) and not pointer.is_required
        ):
            return "such rows are often written for everybody"
        pointers = survey.pointers[pointer.table]
        is_assigned = any("assign" in p.role and p.target == pointer.target for p in pointers)
        whole = [
            p.target
            for p in pointers
            if p.is_required and p.target not in self.persons and self._is_organisation(p.target)
        ]
        if is_assigned and whole and self.role_of(pointer) < Role.CUSTOMER:
            return f"it is work that colleagues assign to each other within {whole[0]}"
        return None

    def _ask_whether_link(self, pointer: Pointer, evidence: str, *, is_likely: bool) -> bool:
        text = f"Is a row of {pointer.table} the personal data of that row of {pointer.target}?"
        proposal = "link" if is_likely else "refers_to"
        return self._questions.ask(
            Question(pointer.table, pointer.column, text, evidence, ("link", "refers_to"), proposal)
        )

    def _link_to_parents(self) -> bool:
        """One more step down. A polymorphic pair gains a link for each table that is reached."""
        before = sum(map(len, self.links.values()))
        for label in self._survey.tables:
            if label in self.people or self.owned_by[label] or self._is_organisation(label):
                continue
            parents = [p for p in self._parents(label) if p not in self.links[label]]
            if chosen := self.links[label]:
                self._link(*(p for p in parents if p.when and p.column == chosen[0].column))
            elif parents and self._is_free(label):
                best = max(parents, key=self._rank)
                rivals = {p.column for p in parents if self._rank(p) == self._rank(best)}
                is_sure = len(rivals) == 1 or not self._survey.texts(label)
                evidence = f"{best.evidence}; {', '.join(sorted(rivals))} all lead to people"
                if is_sure or self._ask_whether_link(best, evidence, is_likely=True):
                    self._link(best)
        return sum(map(len, self.links.values())) > before

    def _parents(self, label: str) -> Iterator[Pointer]:
        for pointer in self._open(label):
            is_reference = words.ONE_OF_MANY.search(pointer.role) or words.REFERS.search(
                pointer.role
            )
            is_thing = pointer.when or pointer.target not in self.persons
            is_part = (
                pointer.is_required
                or self._rank(pointer)[0]
                or (not self.to_persons(label) and self._is_only(pointer))
            )
            if (
                pointer.target in self.reached
                and is_thing
                and is_part
                and not is_reference
                and not self.owned_by[pointer.target]
            ):
                yield pointer

    def _is_only(self, pointer: Pointer) -> bool:
        return (
            len(self._survey.pointers[pointer.table]) == 1
            and not self._survey.pointers_to[pointer.table]
        )

    def _rank(self, pointer: Pointer) -> tuple[bool, ...]:
        """An order's item belongs to the order, and not to the product."""
        own, parent = (
            self._survey.noun(k).replace("_", "") for k in (pointer.table, pointer.target)
        )
        is_named_after = own.startswith(parent) or pointer.is_history
        return is_named_after, bool(pointer.when), bool(pointer.key and pointer.key.deletes_along)

    def _add_parts(self) -> bool:
        """An order owns the address that it points at, but not the warehouse."""
        survey = self._survey
        parts = [
            pointer
            for label in sorted(self.reached)
            for pointer in self._open(label)
            if is_named_for_a_part(survey.tables[pointer.target].table) and not pointer.when
            if pointer.target not in self.persons and not self.links[pointer.target]
            if pointer not in self.owned_by[pointer.target] and pointer not in self.links[label]
            if self.role_of(pointer) != Role.REFERS
            and not any(k.member == pointer.target and not k.owner_points for k in survey.map.links)
        ]
        for pointer in parts:
            self._own(pointer)
        return bool(parts)

    def _link(self, *pointers: Pointer) -> None:
        for pointer in pointers:
            self.links[pointer.table].append(pointer)
            self.reached.add(pointer.table)

    def _own(self, pointer: Pointer) -> None:
        self.owned_by[pointer.target].append(pointer)
        self.reached.add(pointer.target)
