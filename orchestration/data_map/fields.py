"""A column or a path into a JSON column, and what each treatment writes there."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from orchestration.data_map.pseudonyms import ERASED
from orchestration.database import Queries, Query
from orchestration.database.queries import compose, identifier, join, literal
from orchestration.settings.tables import Constant, Treatment

SQL = Queries(__file__)

# What an erasure writes in place of a pseudonym, where NULL is not allowed.
AnyTreatment = Treatment | Literal["placeholder"]


@dataclass(frozen=True)
class Field:
    column: str
    path: tuple[str, ...] = ()

    @classmethod
    def parse(cls, name: str) -> Self:
        column, *path = re.split(r"\s*->>?\s*", name)
        return cls(column, tuple(step.strip("'") for step in path))

    @property
    def path_sql(self) -> Query:
        return compose("ARRAY[{}]", join(", ", map(literal, self.path)))

    @property
    def value(self) -> Query:
        column = identifier(self.column)
        return compose("({} #>> {})", column, self.path_sql) if self.path else column

    @property
    def text(self) -> Query:
        return compose("{}::text", self.value)

    def set_to(self, new: Query, whole: Query) -> Query:
        """The column's value with this field changed. `whole` is its value so far."""
        if not self.path:
            return new
        return SQL.with_json_field.format(whole=whole, path=self.path_sql, new=new)

    def is_unscrubbed(self, treatment: AnyTreatment) -> Query:
        match treatment:
            case Constant(constant=constant):
                return SQL.differs.format(value=self.value, constant=literal(constant))
            case "pseudonym":
                return SQL.not_a_pseudonym.format(text=self.text)
            case "placeholder":
                return compose("NOT {} ^@ {}", self.text, literal(ERASED))
            case "derived":
                return compose("strpos({}, '@') > 0", self.text)
        # IS NOT NULL would be false for a composite value with one NULL part.
        return compose("num_nonnulls({}) = 1", self.value)
