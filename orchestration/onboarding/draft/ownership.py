"""Guesses along which pointers rows belong to people."""

from collections import defaultdict

from orchestration.common.wording import listed, words_of
from orchestration.data_map.credentials import is_table_of_credentials
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.people import tables_of_people
from orchestration.onboarding.draft.pointers import Pointer
from orchestration.onboarding.draft.questions import Question, Questions
from orchestration.onboarding.draft.roles import PointerRole, is_organisation, role_of, why_joint
from orchestration.onboarding.draft.survey import Survey
from orchestration.privacy.discovery import is_named_for_a_part, is_named_for_people


class Ownership:
    def __init__(self, survey: Survey, questions: Questions) -> None:
        self._survey, self._questions = survey, questions
        self.links = defaultdict[str, list[Pointer]](list)
        self.owned_by = defaultdict[str, list[Pointer]](list)
        self.people = tables_of_people(survey)
        self.reached = {*self.people, *survey.map.of_people} & {*survey.tables}
        stated = {label for label, entry in survey.map.entries.items() if entry.is_person}
        # A profile stands for its person, as when posts point at an account and not at its login.
        self.persons = self.people | (stated & self.reached)
        self._add_profiles()
        for label in survey.tables:
            if self._is_free(label) and not is_organisation(survey, label):
                self._link_to_person(label)
        while self._link_to_parents() or self._add_parts():
            pass

    def role_of(self, pointer: Pointer) -> PointerRole:
        return role_of(self._survey, pointer)

    def to_persons(self, label: str) -> list[Pointer]:
        return [p for p in self._open(label) if p.target in self.persons and not p.when]

    def _open(self, label: str) -> list[Pointer]:
        """The pointers that may become a link. A keyless table needs a link without `when`."""
        survey = self._survey
        found = (p for p in survey.pointers[label] if p.target != label and not survey.is_stated(p))
        return [p for p in found if survey.keys[label] or not p.when]

    def _is_free(self, label: str) -> bool:
        """Nothing says yet whose its rows are."""
        has_links = any(link.member == label for link in self._survey.map.links)
        return not (has_links or self.links[label] or self.owned_by[label])

    def _add_profiles(self) -> None:
        survey = self._survey
        for pointer in [p for label in sorted(self.persons) for p in self._open(label)]:
            if self._leads_to_own_profile(pointer):
                self._own(pointer)
        for label, each in survey.tables.items():
            is_profile = words.PROFILE.search(survey.noun(label))
            if (is_profile and label in self.reached) or (
                (is_profile or is_named_for_people(each.table)) and self._to_own_login(label)
            ):
                self.persons.add(label)

    def _leads_to_own_profile(self, pointer: Pointer) -> bool:
        survey, target = self._survey, self._survey.tables[pointer.target]
        if target.label in self.persons or not words.PROFILE.search(survey.noun(target.label)):
            return False
        if is_organisation(survey, target.label) or not survey.has_no_repeats(pointer):
            return False
        has_name = any(words.USER_NAME.search(words_of(name)) for name in target.columns)
        if has_name or survey.is_one_to_one(pointer) or is_named_for_a_part(target.table):
            return True
        text = f"Is the row of {target.label} that it points at this person's own?"
        evidence, answers = "no two sampled rows share one", ("owned_by", "refers_to")
        return self._questions.ask(
            Question(pointer.table, pointer.column, text, evidence, answers, "refers_to")
        )

    def _to_own_login(self, label: str) -> list[Pointer]:
        pointers = (p for p in self.to_persons(label) if self.role_of(p) == PointerRole.USER)
        return [p for p in pointers if self._survey.is_one_to_one(p)][:1]

    def _link_to_person(self, label: str) -> None:
        survey, noun, pointers = self._survey, self._survey.noun(label), self.to_persons(label)
        about = [
            p for p in survey.pointers[label] if p.is_history or (p.when and words.LOG.search(noun))
        ]
        readers = [
            p for p in pointers if self.role_of(p) in (PointerRole.RECEIVER, PointerRole.USER)
        ]
        acted_on = [p for p in pointers if words.ACTED_ON.search(p.role)]
        if about:
            self._link(*(p for p in about if p in pointers))
        elif label in self.people or (label in self.persons and survey.entry(label)):
            self._link(*self._to_own_login(label))
        elif acted_on and words.LOG.search(noun):
            self._link(acted_on[0])
        elif readers and words.SENT_TO_SOMEBODY.search(noun):
            self._link(min(readers, key=self.role_of))
        elif pointers:
            best, *others = sorted(
                pointers,
                key=lambda p: (self.role_of(p), p.role == "user", p.is_required),
                reverse=True,
            )
            rivals = [
                p for p in others if self.role_of(p) >= PointerRole.AUTHOR and survey.texts(label)
            ]
            if not rivals or why_joint(survey, best):
                self._link(*[best] if self._belongs(best, is_alone=not others) else [])
            else:
                evidence = f"{best.evidence}; otherwise it is drafted for {rivals[0].column}"
                self._link(best if self._ask(best, evidence, is_likely=True) else rivals[0])

    def _belongs(self, pointer: Pointer, *, is_alone: bool) -> bool:
        survey, label, role = self._survey, pointer.table, self.role_of(pointer)
        doubt, is_required = why_joint(survey, pointer), survey.is_required(pointer)
        is_credential = is_table_of_credentials(survey.tables[label].table.name)
        if role == PointerRole.REFERS or (is_credential and not doubt):
            return role != PointerRole.REFERS
        if role >= PointerRole.AUTHOR and not doubt:
            return True
        used = {
            p.table
            for p in survey.pointers_to[label]
            if p.table != label and self.to_persons(p.table)
        }
        is_likely = is_required and not doubt and (is_alone or role >= PointerRole.FOUNDER)
        if not survey.texts(label) or (is_likely and role == PointerRole.FOUNDER and not used):
            return is_likely
        evidence = [
            pointer.evidence,
            "every row has one" if is_required else "a row can do without",
            doubt,
            used and f"people also use it through {listed(sorted(used), 3)}",
        ]
        return self._ask(pointer, "; ".join(map(str, filter(None, evidence))), is_likely=is_likely)

    def _ask(self, pointer: Pointer, evidence: str, *, is_likely: bool) -> bool:
        text = f"Is a row of {pointer.table} the personal data of that row of {pointer.target}?"
        answers = ("link", "refers_to")
        proposal = answers[0 if is_likely else 1]
        return self._questions.ask(
            Question(pointer.table, pointer.column, text, evidence, answers, proposal)
        )

    def _link_to_parents(self) -> bool:
        """One more step down. A polymorphic pair gains a link for each table that is reached."""
        survey, before = self._survey, sum(map(len, self.links.values()))
        for label in survey.tables:
            if label in self.people or self.owned_by[label] or is_organisation(survey, label):
                continue
            parents = [
                p for p in self._open(label) if p not in self.links[label] and self._is_parent(p)
            ]
            if chosen := self.links[label]:
                self._link(*(p for p in parents if p.when and p.column == chosen[0].column))
            elif parents and self._is_free(label):
                best = max(parents, key=self._rank)
                rivals = sorted({p.column for p in parents if self._rank(p) == self._rank(best)})
                is_sure = len(rivals) == 1 or not survey.texts(label)
                if is_sure or self._ask(
                    best, f"{listed(rivals)} all lead to people", is_likely=True
                ):
                    self._link(best)
        return sum(map(len, self.links.values())) > before

    def _is_parent(self, pointer: Pointer) -> bool:
        survey, target = self._survey, pointer.target
        has_parts = target in self.persons or words.PART_OF_AN_ORDER.search(survey.noun(target))
        if target not in self.reached or (self.owned_by[target] and not has_parts):
            return False
        if words.ONE_OF_MANY.search(pointer.role) or words.REFERS.search(pointer.role):
            return False
        is_only = len(survey.pointers[pointer.table]) == 1 and not survey.pointers_to[pointer.table]
        is_part = pointer.is_required or self._rank(pointer)[0] or is_only
        return is_part and bool(pointer.when or target not in self.persons)

    def _rank(self, pointer: Pointer) -> tuple[bool, ...]:
        """An order's item belongs to the order, and not to the product."""
        own, parent = (
            self._survey.noun(k).replace("_", "") for k in (pointer.table, pointer.target)
        )
        is_named_after = own.startswith(parent) or pointer.is_history
        return is_named_after, bool(pointer.when), bool(pointer.key and pointer.key.deletes_along)

    def _add_parts(self) -> bool:
        parts = [p for label in sorted(self.reached) for p in self._open(label) if self._is_part(p)]
        for pointer in parts:
            self._own(pointer)
        return bool(parts)

    def _is_part(self, pointer: Pointer) -> bool:
        """An order owns the address that it points at, but not the warehouse."""
        survey, target = self._survey, pointer.target
        is_linked = any(k.member == target and not k.owner_points for k in survey.map.links)
        # An address that can do without a customer, as a guest's does, needs its order too.
        is_optional = is_named_for_a_part(survey.tables[target].table) and not any(
            p.is_required or p.target == pointer.table for p in self.links[target]
        )
        is_linked |= bool(self.links[target]) and not is_optional
        if is_linked or target in self.persons or pointer.when:
            return False
        if pointer in (*self.owned_by[target], *self.links[pointer.table]):
            return False
        is_content = survey.noun(target).startswith(
            survey.noun(pointer.table)
        ) and words.CONTENT.search(survey.noun(target))
        is_of_order = survey.noun(pointer.table).startswith("order") and (
            words.PART_OF_AN_ORDER.search(survey.noun(target))
        )
        is_named = is_named_for_a_part(survey.tables[target].table) or is_content or is_of_order
        return bool(is_named) and self.role_of(pointer) != PointerRole.REFERS

    def _link(self, *pointers: Pointer) -> None:
        for pointer in pointers:
            self.links[pointer.table].append(pointer)
            self.reached.add(pointer.table)

    def _own(self, pointer: Pointer) -> None:
        self.owned_by[pointer.target].append(pointer)
        self.reached.add(pointer.target)
