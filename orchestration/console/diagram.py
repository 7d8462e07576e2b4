"""Lays the data map out as a tree: each table to the right of the one that it belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestration.presets.overview import TableOverview

BOX_WIDTH, BOX_HEIGHT = 216, 60
_COLUMN, _ROW = BOX_WIDTH + 56, BOX_HEIGHT + 14


@dataclass(frozen=True)
class Box:
    table: TableOverview
    x: int
    y: int


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    curves: list[str]  # SVG paths, from an owner to what belongs to it
    width: int
    height: int


def lay_out(tables: Sequence[TableOverview]) -> Diagram:
    boxes = {box.table.table: box for box in _placed(tables)}
    curves = [
        _curve(boxes[owner], box)
        for name, box in boxes.items()
        for owner in box.table.belongs_to
        if owner in boxes and owner != name
    ]
    width = max((box.x for box in boxes.values()), default=0) + BOX_WIDTH
    height = max((box.y for box in boxes.values()), default=0) + BOX_HEIGHT
    return Diagram(list(boxes.values()), curves, width, height)


def _placed(tables: Sequence[TableOverview]) -> Iterator[Box]:
    left, row = {each.table: each for each in tables}, 0

    def place(table: TableOverview, column: int) -> Iterator[Box]:
        nonlocal row
        del left[table.table]
        yield Box(table, column * _COLUMN, (first_row := row) * _ROW)
        while member := next((m for m in left.values() if table.table in m.belongs_to), None):
            yield from place(member, column + 1)
        row = max(row, first_row + 1)

    # People come first. Tables that belong to each other in a ring come last, in any order.
    for table in sorted(tables, key=lambda each: (bool(each.belongs_to), not each.identifiers)):
        if table.table in left:
            yield from place(table, 0)


def _curve(owner: Box, member: Box) -> str:
    x1, y1 = owner.x + BOX_WIDTH, owner.y + BOX_HEIGHT // 2
    x2, y2 = member.x, member.y + BOX_HEIGHT // 2
    return f"M{x1} {y1} C{x1 + 36} {y1} {x2 - 36} {y2} {x2} {y2}"
