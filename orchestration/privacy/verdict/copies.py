"""The hits of one request, without those that are accounted for or a namesake's."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Self

from orchestration.privacy.search import Mention
from orchestration.privacy.verdict.namesakes import Namesakes
from orchestration.privacy.verdict.scanning import Hits
from orchestration.privacy.verdict.sought import Hit

TableColumn = tuple[str, str]


@dataclass(frozen=True)
class Copies:
    places: dict[TableColumn, dict[str, set[Hit]]]  # and then by key
    certain: set[Hit]  # nobody else is known to have these

    @classmethod
    def among(cls, hits: Hits, namesakes: Namesakes, is_known: Callable[[Mention], bool]) -> Self:
        hits = {mention: found for mention, found in hits.items() if not is_known(mention)}
        places = defaultdict[TableColumn, dict[str, set[Hit]]](dict)
        for mention, found in namesakes.without_theirs(hits).items():
            places[mention.table, mention.column][mention.key] = found
        return cls(places, set[Hit]().union(*hits.values()) - namesakes.in_doubt)

    def hits_in(self, place: TableColumn, keys: Collection[str]) -> set[Hit]:
        return set[Hit]().union(*(self.places[place][key] for key in keys))

    def about_them(self, label: str) -> set[str]:
        distinct = {hit for hit in self.certain if hit.sort in ("distinct", "number")}
        columns = (rows for (table, _), rows in self.places.items() if table == label)
        return {key for rows in columns for key, hits in rows.items() if hits & distinct}
