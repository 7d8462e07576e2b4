"""Data that a rule's `related` ties to a person's rows, and of which the map says nothing."""

from collections.abc import Iterator

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.links import Link
from orchestration.data_map.walk import Walk, members_with, values_of
from orchestration.database import Transaction
from orchestration.database.problems import has_error, table_problems
from orchestration.privacy.receipts import Line, lines_of
from orchestration.settings import Settings

ONLY_IN_A_RULE = "only a rule names it, and an erasure follows [map] alone"


def edges_of_rules_alone(data_map: DataMap) -> dict[Link, list[str]]:
    """By edge, the personal fields that the map lacks. Empty if the map lacks the whole table."""
    found, references = {}, [edge for edge in data_map.edges if edge.meaning == "refers_to"]
    for edge in (edge for edge in data_map.edges if edge.meaning == "related"):
        member, owner = data_map.entries[edge.member], data_map.of_people.get(edge.owner)
        is_waived = any((e.member, e.columns) == (edge.member, edge.columns) for e in references)
        if not owner or is_waived or "keep" in (owner.on_erasure, member.on_erasure):
            continue
        if edge.member not in data_map.of_people:
            found[edge] = list[str]()
        elif fields := _unclassed(member):
            found[edge] = fields
    return found


def left_to_rules(
    tx: Transaction, settings: Settings, data_map: DataMap, walk: Walk
) -> Iterator[Line]:
    """Ask before the erasure, after which nothing may lead to these rows."""
    for edge, fields in edges_of_rules_alone(data_map).items():
        member = data_map.entries[edge.member]
        if has_error(table_problems(tx, member.table.keyed_by())):
            continue  # the search names it as unread
        values = values_of(tx, data_map, edge, walk.rows.get(edge.owner, ()))
        keys = members_with(tx, data_map, edge, values)
        for line in lines_of(tx, settings, member, keys, ONLY_IN_A_RULE):
            yield line.model_copy(update={"column": ", ".join(fields) or None})


def _unclassed(entry: MapEntry) -> list[str]:
    stays = entry.on_erasure == "scrub"
    return [name for name in entry.scrubbed_along if stays and name not in entry.known_fields]
