"""Decides which drafted tables lose a person's rows altogether."""

from collections.abc import Collection
from dataclasses import dataclass, field

from orchestration.data_map.credentials import is_table_of_credentials
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.ownership import Ownership
from orchestration.onboarding.draft.pointers import Pointer
from orchestration.onboarding.draft.survey import Survey


@dataclass
class Deletions:
    survey: Survey
    ownership: Ownership
    fixed: Collection[str]  # the tables that cannot be among them
    tables: set[str] = field(default_factory=set)
    cleared: set[Pointer] = field(default_factory=set)
    along: set[Pointer] = field(default_factory=set)  # further links, of rows that only join others

    def add(self, label: str) -> None:
        """Unless a foreign key would then refuse, or take rows that are to stay."""
        trial = Deletions(self.survey, self.ownership, self.fixed, {*self.tables})
        if trial._take(label):
            self.tables |= trial.tables
            self.cleared |= trial.cleared
            self.along |= trial.along

    def is_useless_without_person(self, label: str) -> bool:
        """Ways to sign in, further addresses, a private address book, and rows that name a file."""
        each, noun = self.survey.tables[label], self.survey.noun(label)
        if label in self.ownership.persons and not words.IDENTIFIER_LIST.search(noun):
            return False
        is_login = noun.endswith("account") and any("token" in n.lower() for n in each.columns)
        patterns = (
            words.WAY_TO_SIGN_IN,
            words.IDENTIFIER_LIST,
            words.ADDRESS_BOOK,
            words.STORED_FILE,
        )
        is_part = not self.ownership.owned_by[label] and any(p.search(noun) for p in patterns)
        return is_table_of_credentials(each.table.name) or is_login or is_part

    def _take(self, label: str) -> bool:
        if label in self.tables or label in self.fixed:
            return label in self.tables
        self.tables.add(label)
        return all(self._makes_way(p) for p in self.survey.pointers_to[label])

    def _makes_way(self, pointer: Pointer) -> bool:
        child, links = pointer.table, self.ownership.links[pointer.table]
        if pointer in links:
            return self._take(child) if pointer.key else True
        if not pointer.key:
            return True
        if self.survey.is_stated(pointer) or pointer in self.ownership.owned_by[pointer.target]:
            return False
        if not self.survey.tables[child].columns[pointer.column].not_null:
            self.cleared.add(pointer)
            return True
        if self.is_useless_without_person(child) and links:
            return self._take(child)
        columns = self.survey.tables[child].columns
        only_joins = (
            not self.survey.texts(child) and len(columns) <= len(self.survey.pointers[child]) + 3
        )
        if only_joins and self.survey.keys[child] and self._take(child):
            self.along.add(pointer)
        return pointer in self.along
