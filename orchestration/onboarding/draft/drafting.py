"""Puts the guesses together: for each table, what its section in the map still lacks."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestration.common.wording import words_of
from orchestration.data_map.credentials import is_table_of_credentials
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.addresses import addresses_in, beside_address
from orchestration.onboarding.draft.columns import FREE_TEXT, Classes, Classifier, Proposal
from orchestration.onboarding.draft.deleting import Deletions
from orchestration.onboarding.draft.meanings import Meanings
from orchestration.onboarding.draft.ownership import Ownership
from orchestration.onboarding.draft.questions import Questions
from orchestration.onboarding.draft.roles import PointerRole
from orchestration.onboarding.draft.sections import MapDraft, TableDraft
from orchestration.onboarding.draft.survey import Survey
from orchestration.privacy.discovery import Guess
from orchestration.settings import Settings

_OF_WHOEVER_ACTED = ("IP address", "trace")

_KEPT = {"on_erasure": "keep", "keep_reason": "Accounting records, which the law asks us to keep."}


def draft_map(survey: Survey, answers: Mapping[str, str], *, take_proposals: bool) -> MapDraft:
    draft = _Drafter(survey, Questions(answers)).draft()
    if take_proposals and draft.questions:
        proposals = {each.place: each.proposal for each in draft.questions}
        return draft_map(survey, {**answers, **proposals}, take_proposals=True)
    return draft


class _Drafter:
    def __init__(self, survey: Survey, questions: Questions) -> None:
        self._survey, self._questions = survey, questions
        self._owners = owners = Ownership(survey, questions)
        self._names = _section_names(survey)
        self._addresses = {label: addresses_in(survey, owners, label) for label in survey.tables}
        self._others = {label: self._other_people(label) for label in survey.tables}
        # An erasure cannot be undone, so rows that the law may ask for are drafted as kept.
        self._kept = {k for k in owners.reached if words.ACCOUNTING.search(survey.noun(k))}
        fixed = self._kept | {
            label
            for label in survey.tables
            if survey.entry(label) or self._others[label] or self._is_ruled(label)
        }
        self._deletions = Deletions(survey, owners, fixed)
        for label in filter(self._deletions.is_useless_without_person, sorted(owners.reached)):
            self._deletions.add(label)
        self._meanings = Meanings(survey, owners, self._deletions, questions, self._names)

    def draft(self) -> MapDraft:
        survey, reached = self._survey, self._owners.reached
        classes = {label: self._classes(label) for label in survey.tables}
        for label in sorted(reached):
            if any(each.treatment is None for each in classes[label].personal):
                self._deletions.add(label)
        drafts = (self._table(label, classes[label]) for label in survey.tables)
        unread = [label for label, each in survey.tables.items() if each.sample is None]
        return MapDraft([*filter(None, drafts)], unread, [*self._questions.open.values()])

    def _table(self, label: str, classes: Classes) -> TableDraft | None:
        survey, is_new = self._survey, not self._survey.entry(label)
        is_deleted, table = label in self._deletions.tables, survey.tables[label].table
        proposals = [
            Proposal(p.field, p.kind, p.reason, p.treatment or ("null" if is_deleted else None))
            for p in classes.personal
            if not self._questions.is_open(label, p.field)
        ]
        plain = [name for name in classes.not_personal if not self._questions.is_open(label, name)]
        keys = self._whose(label) | self._meanings.of(label)
        if is_new:
            keys |= {"on_erasure": is_deleted and "delete", "set": dict(self._switches(label))}
            keys |= _KEPT if label in self._kept else {}
        keys |= {"secret": classes.secret, "not_personal": plain}
        keys = {
            name: value
            for name, value in keys.items()
            if value or (name == "same_person" and value is not None)
        }
        mentions = self._mentions(label) if is_new and not self._is_ruled(label) else []
        if label not in self._owners.reached:
            proposals = [p for p in proposals if Field.parse(p.field).column not in mentions]
        entry = survey.entry(label)
        answered = sorted(
            n for n in (entry.in_question if entry else ()) if not self._questions.is_open(label, n)
        )
        if not (keys or proposals or mentions or answered):
            return None
        place = self._names[label], table.schema, table.name
        return TableDraft(*place, proposals, keys, self._is_ruled(label), mentions, answered)

    def _classifier(self, label: str, *more: str) -> Classifier:
        survey, entry = self._survey, self._survey.map.entries.get(label)
        taken = {*more, *(entry.known_fields if entry else ()), *self._addresses[label].of_others}
        taken -= entry.only_mentioned if entry and label in self._owners.reached else set()
        taken |= {name for p in survey.pointers[label] for name in (*p.columns, *p.when)}
        taken |= {
            name for other in self._others[label].values() for name in other.get("personal", ())
        }
        return Classifier(survey, self._questions, label, taken)

    def _classes(self, label: str) -> Classes:
        entry, classifier = self._survey.entry(label), self._classifier(label)
        if label not in self._owners.reached or self._is_ruled(label):
            return Classes(classifier.of_guesses())
        if entry and entry.on_erasure == "delete":
            return Classes(classifier.of_guesses(), classifier.of_own_rows(may_ask=False).secret)
        is_kept = entry and entry.on_erasure == "keep"
        classes = classifier.of_own_rows(may_ask=not (is_kept or label in self._deletions.tables))
        if self._is_log_of_deeds(label):
            quoting = (p.field for p in classes.personal if p.kind not in _OF_WHOEVER_ACTED)
            classes.secret += [name for name in quoting if name not in classes.secret]
        return classes

    def _is_log_of_deeds(self, label: str) -> bool:
        """What somebody did to other things describes those, and so may quote other people."""
        survey, owners = self._survey, self._owners
        links = [p for p in owners.links[label] if not (p.is_history or p.when)]
        links = [p for p in links if not words.ACTED_ON.search(p.role)]
        is_theirs = any(p.target in owners.persons for p in links)
        has_object = any(p.target not in owners.persons for p in survey.pointers[label])
        return is_theirs and has_object and bool(words.LOG_OF_DEEDS.search(survey.noun(label)))

    def _mentions(self, label: str) -> list[str]:
        owners, own = self._owners, self._addresses[label].identifiers
        is_credential = is_table_of_credentials(self._survey.tables[label].table.name)
        if label in owners.persons or self._addresses[label].same_person or is_credential:
            return []
        near = owners.reached | owners.persons
        has_people = label in near or any(p.target in near for p in self._survey.pointers[label])
        classifier = self._classifier(label, *(name for names in own.values() for name in names))
        return list(classifier.mentions(has_to_do_with_people=has_people))

    def _whose(self, label: str) -> dict[str, Any]:
        found = self._addresses[label]
        identifiers = {kind: v[0] if len(v) == 1 else v for kind, v in found.identifiers.items()}
        return {
            "identifiers": identifiers,
            "same_person": found.same_person,
            "people": self._others[label],
        }

    def _other_people(self, label: str) -> dict[str, dict[str, Any]]:
        classifier, found = Classifier(self._survey, self._questions, label, ()), {}
        for address in self._addresses[label].of_others:
            theirs = map(classifier.proposal, beside_address(self._survey, label, address))
            personal = {each.field: each.treatment for each in theirs if each.treatment}
            found[words_of(address) or "other"] = {"identifiers": {"email": address}} | (
                {"personal": personal} if personal else {}
            )
        return found | ({"actor": actor} if (actor := self._actor(label, classifier)) else {})

    def _actor(self, label: str, classifier: Classifier) -> dict[str, Any] | None:
        """An editor owns no log or wiki page, but does own the IP address and the summary."""
        survey, owners, pointers = self._survey, self._owners, self._owners.to_persons(label)
        actors = [
            p
            for p in pointers
            if owners.role_of(p) >= PointerRole.AUTHOR or words.DECIDER.search(p.role)
        ]
        is_new = survey.keys[label] and not (survey.entry(label) or self._is_ruled(label))
        is_theirs = label in owners.persons or any(
            p in owners.links[label] and not words.ACTED_ON.search(p.role) for p in pointers
        )
        if is_theirs or not (is_new and actors):
            return None
        summaries = (
            name for name in survey.texts(label) if words.EDIT_SUMMARY.search(words_of(name))
        )
        theirs = [p for p in classifier.of_guesses() if p.kind in _OF_WHOEVER_ACTED]
        theirs += (classifier.proposal(Guess(name, FREE_TEXT, "")) for name in summaries)
        personal = {each.field: each.treatment for each in theirs if each.treatment}
        link = actors[0].as_setting(self._names[actors[0].target])
        return {"link": link, "personal": personal} if personal else None

    def _switches(self, label: str) -> Iterator[tuple[str, str]]:
        """How the table itself says that somebody may no longer sign in."""
        survey = self._survey
        is_login = survey.has_password(label) or survey.noun(label).endswith("user")
        for name, column in (
            survey.tables[label].columns.items()
            if is_login and label in self._owners.people
            else ()
        ):
            for pattern, value in words.SWITCHES_OFF.items():
                fits = column.category == ("D" if value == "now()" else "B")
                if fits and pattern.search(words_of(name)) and words.SWITCH.search(words_of(name)):
                    yield name, value

    def _is_ruled(self, label: str) -> bool:
        entry = self._survey.map.entries.get(label)
        return bool(entry and _is_scrubbed_by_a_rule(self._survey.settings, entry))


def _is_scrubbed_by_a_rule(settings: Settings, entry: MapEntry) -> bool:
    """Such a rule takes its columns from the map, and would act on a guess the same night."""
    takes_them = (
        rule.action == "scrub"
        and not rule.personal
        and (rule.schema_name, rule.table) == (entry.table.schema, entry.table.name)
        for rule in settings.rules.values()
    )
    return bool(entry.stamps) or any(takes_them)


def _section_names(survey: Survey) -> dict[str, str]:
    names = {label: entry.name for label, entry in survey.map.entries.items() if entry.name}
    for label in survey.tables:
        name = re.sub(r"\W", "_", label)
        while label not in names and name in names.values():
            name += "_"
        names.setdefault(label, name)
    return names
