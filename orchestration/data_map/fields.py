"""A column or a path into a JSON column, and what each treatment writes there."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

from orchestration.data_map import random_values
from orchestration.data_map.credentials import is_secret_column
from orchestration.data_map.pseudonyms import ERASED
from orchestration.database import Queries, Query, Table
from orchestration.database.catalog import Column
from orchestration.database.queries import compose, identifier, join, literal
from orchestration.settings.tables import Constant, Treatment

SQL = Queries(__file__)

# What an erasure writes in place of a pseudonym, where NULL is not allowed.
AnyTreatment = Treatment | Literal["placeholder"]


@dataclass(frozen=True)
class Field:
    """Where a path meets a list, it goes on in each item, unless its next step is a number."""

    column: str
    path: tuple[str, ...] = ()

    @classmethod
    def parse(cls, name: str) -> Self:
        column, *path = re.split(r"\s*->>?\s*", name)
        return cls(column, tuple(step.strip("'") for step in path))

    @property
    def name(self) -> str:
        return "->".join([self.column, *self.path])

    @property
    def value(self) -> Query:
        """The field's single value in a row. A path through a list cannot be read this way."""
        column, path = identifier(self.column), join(", ", map(literal, self.path))
        return compose("({} #>> ARRAY[{}])", column, path) if self.path else column

    @property
    def text(self) -> Query:
        return compose("{}::text", self.value)

    @property
    def column_text(self) -> Query:
        """As jsonb, a document has no escapes in which a value could hide."""
        return compose("{}::jsonb::text" if self.path else "{}::text", identifier(self.column))

    @property
    def texts(self) -> Query:
        """A query for all its values in one row, as the column `upkeep_text`."""
        if not self.path:
            return compose("SELECT {} AS upkeep_text", self.text)
        nodes = compose("SELECT {}::jsonb AS node", identifier(self.column))
        for step in self.path:
            named = literal(f"$[*][*][*].{json.dumps(step, ensure_ascii=False)}")
            template = SQL.json_item if is_position(step) else SQL.json_members
            nodes = template.format(nodes=nodes, step=literal(step), path=named)
        return SQL.json_texts.format(nodes=nodes)

    def has(self, test: Callable[[Query], Query]) -> Query:
        """True for a row in which one of its values passes the test."""
        if not self.path:
            return test(self.value)
        query = "EXISTS (SELECT FROM ({}) upkeep_texts WHERE {})"
        return compose(query, self.texts, test(identifier("upkeep_text")))

    def set_to(self, new: Callable[[Query], Query], whole: Query) -> Query:
        """The column's value, so far `whole`, with each old text of this field made `new`."""

        def changed(node: Query, depth: int) -> Query:
            if depth == len(self.path):
                return SQL.json_value.format(new=new(compose("({} #>> ARRAY[]::text[])", node)))
            item, step = identifier(f"upkeep_item_{depth}"), literal(self.path[depth])
            inner = changed(compose("({} #> ARRAY[{}])", item, step), depth + 1)
            through_lists = literal(not is_position(self.path[depth]))
            return SQL.with_json_field.format(
                whole=node, item=item, step=step, new=inner, through_lists=through_lists
            )

        return changed(whole, 0) if self.path else new(self.text)

    def is_unscrubbed(self, treatment: AnyTreatment) -> Query:
        return self.has(lambda value: _is_unscrubbed(value, treatment))


def is_position(step: str) -> bool:
    return bool(re.fullmatch(r"-?\d+", step))


def for_good(
    treatment: AnyTreatment, column: Column | None, table: Table, *, is_secret: bool
) -> AnyTreatment:
    """What an erasure does in place of this treatment.

    A pseudonym is still personal data, and a known value in a credential would let anybody in.
    """
    is_known = isinstance(treatment, Constant) and treatment.constant
    if column and (is_known or (treatment == "pseudonym" and column.not_null)):
        is_secret = is_secret or is_secret_column(column, table.name)
        if is_secret and random_values.can_be_random(column):
            return "random"
    if treatment != "pseudonym":
        return treatment
    if not (column and column.not_null):
        return "null"
    if column.category == "A" or column.is_json:
        return Constant(constant="[]" if column.is_json else "{}")
    return "placeholder"


def _is_unscrubbed(value: Query, treatment: AnyTreatment) -> Query:
    text = compose("{}::text", value)
    match treatment:
        case Constant(constant=constant):
            return SQL.differs.format(value=value, constant=literal(constant))
        case "pseudonym":
            return SQL.not_a_pseudonym.format(text=text)
        case "placeholder":
            return compose("NOT {} ^@ {}", text, literal(ERASED))
        case "random":
            return compose("{} !~ {}", text, literal(random_values.PATTERN))
        case "derived":
            return compose("strpos({}, '@') > 0", text)
    # IS NOT NULL would be false for a composite value with one NULL part.
    return compose("num_nonnulls({}) = 1", value)
