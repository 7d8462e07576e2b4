"""Classes the columns of a table, and finds for each personal one a value that it can take."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from orchestration.common.wording import words_of
from orchestration.data_map.change_problems import value_problems
from orchestration.data_map.changes import Change
from orchestration.data_map.credentials import (
    has_known_form,
    is_secret_column,
    is_table_of_credentials,
    looks_like_credential,
    secret_paths,
)
from orchestration.data_map.fields import AnyTreatment, Field
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.random_values import can_be_random
from orchestration.database.catalog import Column
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.questions import Question, Questions
from orchestration.onboarding.draft.survey import Survey
from orchestration.privacy.discovery import Guess, by_name, is_among, is_named_for_a_part
from orchestration.settings.tables import Constant

FREE_TEXT = "free text"
_CODE = re.compile(r"[\w./:+-]{1,60}")
# PHP's format states the length of each string, which a replacement would falsify.
_SERIALIZED_BY_PHP = re.compile(r"[aO]:\d+:")
# Tried in turn, where NULL is not allowed.
_CONSTANTS = {
    "S": ("erased", "erased@example.invalid", "0", ""),
    "D": ("1900-01-01",),
    "I": ("0.0.0.0",),
    "N": ("0",),
    "A": ("{}",),
    "U": ("{}", ""),
}


@dataclass(frozen=True)
class Proposal:
    field: str
    kind: str
    reason: str
    treatment: AnyTreatment | None  # None: the constraints allow none


@dataclass
class Classes:
    personal: list[Proposal] = field(default_factory=list)
    secret: list[str] = field(default_factory=list)
    not_personal: list[str] = field(default_factory=list)


class Classifier:
    def __init__(
        self, survey: Survey, questions: Questions, label: str, taken: Collection[str]
    ) -> None:
        """`taken` are the fields that have their class already."""
        self._survey, self._questions, self._taken = survey, questions, taken
        self._table, self._key = survey.tables[label], survey.keys[label]
        self._guesses = {each.field: each for each in self._table.guesses}

    def of_own_rows(self, *, may_ask: bool) -> Classes:
        """Here whatever could be personal is, unless something says otherwise."""
        classes, partly = Classes(), {Field.parse(name).column for name in self._taken}
        for name, column in self._table.columns.items():
            if name in partly:
                continue
            if reason := self._why_secret(column):
                classes.secret.append(name)
                classes.personal.append(self.proposal(Guess(name, "secret", reason)))
            elif guess := self._guesses.get(name) or by_name(name, column, True, True):
                classes.personal.append(self.proposal(guess))
            elif not column.could_be_personal:
                continue
            elif self._is_key_or_code(column, may_ask=may_ask):
                classes.not_personal.append(name)
            else:
                classes.personal.append(self.proposal(self._as_content(name)))
            paths = (p for v in self._table.values(name) for p in secret_paths(v, by_value=False))
            if column.is_json and name not in classes.secret:
                plain = (
                    p for p in paths if all(re.fullmatch(r"[^\W\d]\w{0,40}", step) for step in p)
                )
                classes.secret += dict.fromkeys(Field(name, path).name for path in plain)
        classes.personal += (p for p in self.of_guesses() if Field.parse(p.field).column in partly)
        return classes

    def of_guesses(self) -> list[Proposal]:
        return [self.proposal(g) for g in self._table.guesses if not is_among(g.field, self._taken)]

    def mentions(self, *, has_to_do_with_people: bool) -> Iterator[str]:
        """The texts in which anybody may be named."""
        is_address_book = words.ADDRESS_BOOK.search(self._survey.noun(self._table.label))
        with_addresses = {
            Field.parse(g.field).column for g in self._table.guesses if g.kind == "email"
        }
        for name in self._survey.texts(self._table.label) if self._key else ():
            column, values = self._table.columns[name], self._table.values(name)
            is_prose = words.FREE_TEXT.search(words_of(name)) or any(" " in each for each in values)
            is_text = (column.category in "SA" or column.is_json) and not column.is_generated
            is_fragile = self._why_secret(column) or any(map(_SERIALIZED_BY_PHP.match, values))
            is_wanted = name in with_addresses or (
                has_to_do_with_people and (is_prose or column.is_json or is_address_book)
            )
            if is_text and is_wanted and not is_fragile and name not in self._taken:
                yield name

    def proposal(self, guess: Guess) -> Proposal:
        return Proposal(guess.field, guess.kind, guess.reason, self._treatment(guess))

    def _as_content(self, name: str) -> Guess:
        inside = (g for g in self._table.guesses if Field.parse(g.field).column == name)
        if guess := next(inside, None):
            return Guess(name, guess.kind, f"{guess.field} looks like one")
        return Guess(name, FREE_TEXT, "it is in a person's own row")

    def _why_secret(self, column: Column) -> str | None:
        table, values = self._table.table.name, self._table.values(column.name)
        if is_secret_column(column, table):
            return "its name says so"
        is_id = words.CHECKSUM.search(words_of(column.name)) or column.name in self._key
        is_session_key = (
            column.name in self._key and "session" in table.lower() and len(self._key) == 1
        )
        is_random = (
            looks_like_credential
            if not is_id or (is_session_key and is_table_of_credentials(table))
            else has_known_form
        )
        found = sum(map(is_random, values))
        return (
            f"{found} of {len(values)} sampled values look like one"
            if found > len(values) / 2
            else None
        )

    def _is_key_or_code(self, column: Column, *, may_ask: bool) -> bool:
        name, values = words_of(column.name), self._table.values(column.name)
        are_codes = all(_CODE.fullmatch(value) for value in values)
        nouns = map(self._survey.last_word, self._survey.tables)
        if (column.name,) == self._key or name == "id" or any(name == f"{n}_id" for n in nouns):
            return True
        if words.TIME_ZONE.search(name) or words.FREE_TEXT.search(name):
            return False
        if words.STRUCTURE.search(name) and (are_codes or len({*values}) <= len(values) / 2):
            return True
        if column.name in self._key:  # beside the person's key, it is what they have chosen
            return name.endswith("key")
        repeats = len(values) >= 3 and len({*values}) <= len(values) / 3
        may_ask &= not is_named_for_a_part(self._table.table)
        if not (may_ask and are_codes and repeats) or column.category != "S":
            return False
        evidence = f"{len(values)} sampled values are only {len({*values})} different short words"
        question = Question(
            self._table.label,
            column.name,
            "Is it personal data?",
            evidence,
            ("personal", "not_personal"),
            "not_personal",
        )
        return not self._questions.ask(question)

    def _treatment(self, guess: Guess) -> AnyTreatment | None:
        part = Field.parse(guess.field)
        column, table = self._table.columns[part.column], self._table.table.keyed_by(*self._key)
        if column.is_generated:
            return "derived"
        cascades = any(
            p.key and column.name in p.target_columns for p in self._survey.pointers_to[table.label]
        )
        if part.path or column.name in self._key or cascades:
            return "null" if part.path else None
        for how in self._candidates(column, is_secret=guess.kind == "secret"):
            change = Change(table, personal={column.name: how}, columns=self._table.columns)
            if how == "null" and column.not_null:
                continue
            if not any(
                value_problems(self._survey.tx, change, Pseudonyms(self._survey.settings), "")
            ):
                return "pseudonym" if how == "placeholder" else how
        return None

    def _candidates(self, column: Column, *, is_secret: bool) -> Iterator[AnyTreatment]:
        """Best first. A missing password may let anybody in, so a random one comes before NULL."""
        if (
            is_secret
            and can_be_random(column)
            and (column.not_null or "pass" in column.name.lower())
        ):
            yield "random"
        yield "null"
        if is_secret and column.category == "S":
            return
        if column.in_unique_index:
            if column.category == "S" and self._key:
                yield "placeholder"
            if can_be_random(column):
                yield "random"
            return
        # The application can surely read what it has written itself.
        sample = (self._table.sample or {}).get(column.name, [])
        starts = {value[:1] for value in sample}
        known = [
            text
            for text in ("", "{}", "[]")
            if text[:1] in starts and (not text or len(starts - {""}) == 1)
        ]
        known += ["UTC"] if words.TIME_ZONE.search(words_of(column.name)) else []
        yield from (
            Constant(constant=text) for text in (*known, *_CONSTANTS.get(column.category, ()))
        )
