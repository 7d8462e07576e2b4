"""The edge from a rule's related table to the rule's own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from orchestration.common.errors import UpkeepError
from orchestration.data_map.links import Link, find_link
from orchestration.database import Query, Table, Transaction
from orchestration.database.catalog import ForeignKey
from orchestration.database.queries import compose, identifier, join
from orchestration.database.selecting import select_keys
from orchestration.settings.tables import LinkSetting


@dataclass(frozen=True)
class RelatedLink:
    member: Table
    owner: Table
    given: LinkSetting | None  # None: the map states it
    found: Link | None = None
    compares_text: bool = False  # its ends differ in type, as a polymorphic id may

    @property
    def edge(self) -> Link:
        if not self.found:
            raise UpkeepError(f"the link of {self.member.label} has not been completed")
        return self.found

    def as_edge(self, foreign_keys: Sequence[ForeignKey]) -> Link | None:
        if not self.given:
            return None
        # As in the map, `to` may name the table, alone or before a column.
        names = (self.owner.label, self.owner.name)
        to = [
            place.removeprefix(f"{names[0]}.").removeprefix(f"{names[1]}.")
            for place in self.given.to
            if place not in names
        ]
        link = find_link(self.member, self.owner, self.given, to, foreign_keys)
        return replace(link, meaning="related")

    def values_of(self, tx: Transaction, owners: Collection[str]) -> Collection[str]:
        """What the members of these owner rows hold in their link."""
        if self.edge.owner_columns == self.owner.key_columns:
            return owners
        return select_keys(tx, self.owner, self.edge.owner_key, self.owner.row_key, owners)

    def owners_with(self, tx: Transaction, values: set[str]) -> set[str]:
        if self.edge.owner_columns == self.owner.key_columns:
            return values
        return select_keys(tx, self.owner, self.owner.row_key, self.edge.owner_key, values)

    def ends(self) -> tuple[list[Query], list[Query]]:
        """The owner's and the member's, in types that SQL can compare."""
        form = "{}::text" if self.compares_text else "{}"
        owner, member = self.edge.owner_key.parts, self.edge.member_key.parts
        return [compose(form, part) for part in owner], [compose(form, part) for part in member]

    def has_member(self, test: Query) -> Query:
        """True for an owner row with a member that passes the test."""
        owner, member = self.ends()
        names = join(", ", (identifier(f"upkeep_end_{n}") for n in range(len(member))))
        return compose(
            "EXISTS (SELECT FROM (SELECT {} FROM {} WHERE {} AND {}) upkeep_member ({})"
            " WHERE ({}) = ({}))",
            *(join(", ", member), self.member.sql, self.edge.member_key.is_set, test),
            *(names, names, join(", ", owner)),
        )
