"""What the manual says of links, holds, rules and requests, on rows in memory.

It shares no code with Upkeep, and knows no name of any table or column.
"""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Table:
    number: int
    key: str  # "id", "code" or "pair"
    is_people: bool = False
    is_mapped: bool = True
    on_erasure: str = "scrub"
    goes_with_any: bool = False
    keys: list = field(default_factory=list)
    rows: list = field(default_factory=list)


@dataclass(eq=False)
class Key:
    table: Table
    target: Table
    meaning: str  # "link", "refers_to", "owned_by" or "unstated"
    form: str  # "foreign", "declared", "to unique" or "polymorphic"
    clears: bool = False


@dataclass(eq=False)
class Row:
    table: Table
    number: int
    is_old: bool
    has_private: bool
    points_at: dict = field(default_factory=dict)
    exists: bool = True
    is_erased: bool = False

    @property
    def markers(self):
        """Each row has a private value, and a plain one that only a deletion removes."""
        name = f"{self.table.number}r{self.number}x"
        return {f"plain{name}", *[f"private{name}"] * self.has_private} if self.exists else set()


class Model:
    def __init__(self, tables):
        self.tables, self.rows = tables, [row for table in tables for row in table.rows]
        self.held = set()

    def markers(self, rows=None):
        return {marker for row in (self.rows if rows is None else rows) for marker in row.markers}

    def owners(self, row, meanings=("link",)):
        pointed_at = (to for key, to in row.points_at.items() if key.meaning in meanings)
        pointing = (
            other
            for other in self.rows
            for key, to in other.points_at.items()
            if to is row and key.meaning == "owned_by"
        )
        return {owner for owner in (*pointed_at, *pointing) if owner.exists}

    def hold(self, row):
        self.held = {row}
        while (
            more := {r for r in self.rows if self.owners(r, ("link", "unstated")) & self.held}
            - self.held
        ):
            self.held |= more

    def due(self, table, related):
        """Each due row with its related ones, unless a hold protects any of them."""
        groups = [
            [
                row,
                *(
                    r
                    for key in related
                    for r in key.table.rows
                    if r.exists and r.points_at.get(key) is row
                ),
            ]
            for row in table.rows
            if row.exists and row.is_old
        ]
        return [row for group in groups if self.held.isdisjoint(group) for row in group]

    def rows_of(self, person, *, for_access=False):
        theirs = {person}
        while more := {r for r in self.rows if self._joins(r, theirs, for_access)} - theirs:
            theirs |= more
        return theirs

    def pointing_from_outside(self, theirs):
        """The tables that keep a request open."""
        rows = (row for row in self.rows if row.exists and not row.table.is_mapped)
        return {row.table for row in rows if not theirs.isdisjoint(row.points_at.values())}

    def erase(self, person):
        theirs = self.rows_of(person)
        person.is_erased = True
        for row in self.rows:
            row.points_at = {
                k: to for k, to in row.points_at.items() if not (k.clears and to in theirs)
            }
        for row in theirs:
            row.has_private &= row.table.on_erasure == "keep"
            row.exists &= row.table.on_erasure != "delete"

    def _joins(self, row, theirs, for_access):
        through = self.owners(row) & theirs
        if not (row.exists and through) or row.table.is_people:
            return False
        outside = (
            to for r in self.rows for k, to in r.points_at.items() if k.meaning == "unstated"
        )
        if row.table is self.tables[0] and row in outside:  # the first table is the owned one
            return False
        if row.table.goes_with_any and (not for_access or any(map(self._is_direct, through))):
            return True
        return not self._has_other_owner(row, theirs)

    def _is_direct(self, row):
        keys = (key for table in self.tables if table.is_people for key in table.keys)
        return row.table.is_people or any(
            k.meaning == "owned_by" and k.target is row.table for k in keys
        )

    def _has_other_owner(self, row, theirs):
        return any(
            not owner.is_erased if owner.table.is_people else self._has_other_owner(owner, theirs)
            for owner in self.owners(row) - theirs
        )
