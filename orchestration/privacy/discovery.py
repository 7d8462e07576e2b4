"""Guesses where personal data is, from names and a sample. No value is ever shown."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from orchestration.common.wording import words_of
from orchestration.database import Table, Transaction, catalog
from orchestration.database.problems import has_error, missing_rights
from orchestration.database.queries import compose, identifier, join
from orchestration.privacy.detectors import DETECTORS, Detector

SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 4000
_MOST_JSON_DEPTH = 4
# A key that few documents have may itself be data, such as a user's name.
_LEAST_ROWS_WITH_A_KEY = 0.2
_PEOPLE = re.compile(
    r"(^|_)(customer|client|user|member|employee|staff|person|people|contact|patient|guest|lead|"
    r"subscriber|applicant|student|kunde|benutzer|mitarbeiter|mitglied|kontakt|bewerber)(s|n|en|e|er)?$"
)
# By the name's end only: `address_country` lists countries.
_PARTS_OF_PEOPLE = re.compile(
    r"(address(es)?|adressen?|anschrift(en)?|profile?s?|(bank|credit|payment)_?cards?)(_book)?$"
)
# A column with such a name points at somebody who has to do with a row, and not at its owner.
_ROLE = re.compile(
    r"refer(r|ee)|manag|supervis|boss|approv|assign|review(er|ed)|invit(er|ed)|sponsor|mentor|"
    r"recommend|(updated|modified|changed|edited|deleted|handled|processed)_?by|sales_?rep|"
    r"vorgesetzt|werber|geworben|betreuer|bearbeiter|leiter",
    re.IGNORECASE,
)
_ABOUT_IT = re.compile(
    r"_(id|type|typ|status|count|format|template|verified|confirmed|enabled|at|kind)$"
)


@dataclass(frozen=True)
class Guess:
    field: str
    kind: str
    reason: str
    is_whole_value: bool = True  # and not a part of a longer text


@dataclass(frozen=True)
class Examined:
    table: Table
    columns: dict[str, catalog.Column]
    guesses: list[Guess]
    sample: dict[str, list[str]] | None = field(repr=False)  # None: it may not be read

    @property
    def label(self) -> str:
        return self.table.label

    def values(self, column: str) -> list[str]:
        return [value for value in (self.sample or {}).get(column, ()) if value]


def examine(tx: Transaction, region: str, classed: Mapping[str, Collection[str]]) -> list[Examined]:
    """Every table of the database. `classed` are the fields to leave out, by table."""
    tables = {table.label: table for table in catalog.all_tables(tx)}
    columns = {label: catalog.columns(tx, table) for label, table in tables.items()}
    keys = catalog.foreign_keys(tx)
    samples = {
        label: _sample(
            tx, table, [c for c in columns[label].values() if c.name not in classed.get(label, ())]
        )
        for label, table in tables.items()
    }
    fields = {label: _by_field(samples[label] or {}, columns[label]) for label in tables}
    by_value = {label: _by_value(fields[label], region) for label in tables}
    people = {
        label
        for label, table in tables.items()
        if _holds_people(table, columns[label], by_value[label])
    }
    near = people | {label for label, table in tables.items() if is_named_for_a_part(table)}
    belonging = _belonging_to(people, keys)
    links = {(key.table.label, name) for key in keys for name in key.columns}
    examined = []
    for label, table in tables.items():
        guesses = [
            guess
            for name in dict.fromkeys([*columns[label], *fields[label]])
            if not is_among(name, classed.get(label, ())) and (label, name) not in links
            if (
                guess := by_value[label].get(name)
                or by_name(name, columns[label].get(name), label in near, label in belonging)
            )
        ]
        examined.append(Examined(table, columns[label], guesses, samples[label]))
    return examined


def is_among(name: str, fields: Collection[str]) -> bool:
    """Also true for a part of one of the fields, and for a JSON list that contains such a field."""
    return any(
        f"{name}->".startswith(f"{each}->") or ("->" in name and each.startswith(f"{name}->"))
        for each in fields
    )


def _belonging_to(people: set[str], keys: Sequence[catalog.ForeignKey]) -> set[str]:
    """These tables, and all that point at them, at any depth."""
    links = [key for key in keys if not is_role(key.columns[-1])]
    found = set(people)
    while more := {key.table.label for key in links if key.target.label in found} - found:
        found |= more
    return found


def is_role(column: str) -> bool:
    return bool(_ROLE.search(column))


def is_named_for_people(table: Table) -> bool:
    return bool(_PEOPLE.search(words_of(table.name)))


def is_named_for_a_part(table: Table) -> bool:
    """Whether the name suggests a part of something, such as a person's addresses or cards."""
    return bool(_PARTS_OF_PEOPLE.search(words_of(table.name)))


def _holds_people(
    table: Table, columns: Mapping[str, catalog.Column], by_value: Mapping[str, Guess]
) -> bool:
    if is_named_for_people(table):
        return True
    guesses = [
        by_value.get(name) or by_name(name, column, False, False)
        for name, column in columns.items()
    ]
    return any(
        each and each.is_whole_value and each.kind in ("email", "name", "birth") for each in guesses
    )


def by_name(
    name: str, column: catalog.Column | None, of_people: bool, belongs: bool
) -> Guess | None:
    last = name.rpartition("->")[2]
    for detector in DETECTORS:
        # An order's `name` is not the customer's, but an order's note or street may be personal.
        among_people = of_people or (belongs and detector.kind != "name")
        fits = column is None or (column.category in detector.categories and not column.is_json)
        if fits and detector.knows(last, among_people=among_people):
            is_about_it = _ABOUT_IT.search(words_of(last)) and detector.kind not in (
                "official id",
                "trace",
            )
            return None if is_about_it else Guess(name, detector.kind, "its name says so")
    return (
        Guess(name, "IP address", "its type is inet")
        if column and column.base_type == "inet" and belongs
        else None
    )


def _by_value(sample: Mapping[str, Sequence[str]], region: str) -> dict[str, Guess]:
    guesses = {}
    for name, values in sample.items():
        found = (_detected(detector, name, values, region) for detector in DETECTORS)
        if (
            values
            and "version" not in name.lower()
            and (best := max(filter(None, found), key=lambda each: each[0], default=None))
        ):
            guesses[name] = best[1]
    return guesses


def _detected(
    detector: Detector, name: str, values: Sequence[str], region: str
) -> tuple[int, Guess] | None:
    if not detector.finds:
        return None
    hits = {value: found for value in values if (found := detector.finds(value, region))}
    whole = sum(found == [value.strip()] for value, found in hits.items())
    # One number in ten passes a card's checksum, so a column of codes needs more than a few.
    is_chance = (
        whole == len(hits) and whole < len(values) / 2 and detector.kind in ("card number", "phone")
    )
    if not hits or is_chance:
        return None
    is_whole = whole >= len(values) / 2
    reason = f"{len(hits)} of {len(values)} sampled values {'are' if is_whole else 'contain'} one"
    return len(hits), Guess(name, detector.kind, reason, is_whole)


def _sample(
    tx: Transaction, table: Table, columns: list[catalog.Column]
) -> dict[str, list[str]] | None:
    """Values by column, without NULL. None if the table may not be read."""
    if has_error(missing_rights(tx, table, ["SELECT"])):
        return None
    hidden = catalog.columns_without_right(tx, table, "SELECT", [column.name for column in columns])
    chosen = [
        c
        for c in columns
        if c.name not in hidden and (c.category in "SA" or c.is_json or c.base_type == "xml")
    ]
    if not chosen:
        return {}
    texts = join(", ", (compose("left({}::text, %(length)s)", identifier(c.name)) for c in chosen))
    # Pages from all over a large table, since its first rows are its oldest.
    query = compose(
        "SELECT {} FROM {} TABLESAMPLE SYSTEM (%(percent)s) REPEATABLE (0) LIMIT %(rows)s",
        texts,
        table.sql,
    )
    percent = min(100, 100 * SAMPLE_ROWS * 5 / max(catalog.estimated_rows(tx, table), 1))
    rows = tx.tuples(query, length=_SAMPLE_CHARACTERS, percent=percent, rows=SAMPLE_ROWS)
    return {c.name: [row[n] for row in rows if row[n] is not None] for n, c in enumerate(chosen)}


def _by_field(
    sample: Mapping[str, list[str]], columns: Mapping[str, catalog.Column]
) -> dict[str, list[str]]:
    """Distinct values, by column or JSON path."""
    found = dict[str, list[str]]()
    for name, values in sample.items():
        filled = [value for value in values if value]
        found |= _json_fields(name, filled) if columns[name].is_json else {name: filled}
    return {name: list(dict.fromkeys(values)) for name, values in found.items()}


def _json_fields(column: str, documents: list[str]) -> dict[str, list[str]]:
    """What has no path of its own, being in a list or under a rare key, counts for the column."""
    found = defaultdict(list)
    for text in documents:
        leaves: list[tuple[str, str]] = [(column, text)]
        with suppress(ValueError, RecursionError):  # it was cut off
            leaves = list(_leaves(json.loads(text), column, _MOST_JSON_DEPTH))
        for path, value in leaves:
            found[path].append(value)
    for path, values in list(found.items()):
        if path != column and len(values) < len(documents) * _LEAST_ROWS_WITH_A_KEY:
            found[column] += [f"{path}: {value}" for value in found.pop(path)]
    return found


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, str]]:
    if (
        isinstance(value, dict)
        and depth
        and all(re.fullmatch(r"[^\W\d]\w{0,40}", key) for key in value)
    ):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}->{key}", depth - 1)
    elif isinstance(value, str | list | dict) and value:
        yield path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
