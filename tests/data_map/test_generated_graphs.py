"""Rules, holds, archives and requests together, through the core, against a model of their own."""

import io
import json
import os
import re
import zipfile
from dataclasses import replace

import pytest

from orchestration import presets
from orchestration.data_map import data_map
from orchestration.data_map.related import RelatedLink
from orchestration.database.queries import compose
from tests.data_map.world import Schema, World
from tests.support.archives import archived_text

MARKER = re.compile(r"(?:plain|private)\d+r\d+x")
# Seed 9 archives rows below an owned row that a table outside the map points at.
SEEDS = sorted({9, *range(int(os.environ.get("UPKEEP_TEST_SEEDS", "3")))})


def mistakes(app, seed, *, misleads):
    """Each step at which Upkeep differs from the model."""
    world = World(seed)
    schema, model, choose = Schema(app, world, misleads=misleads), world.model, world.random
    people = [row for table in world.people for row in table.rows]
    choose.shuffle(people)

    def compare(step, found=None, expected=None):
        if found is None:
            query = " UNION ALL ".join(
                f'SELECT t::text FROM "{schema.name(t)}" t' for t in world.tables
            )
            found, expected = " ".join(app.column(query)) + archived_text(), model.markers()
        if differing := set(MARKER.findall(found)) ^ expected:
            yield f"{step}: {sorted(differing)}"

    with app.open() as core:
        held, key = people[0], schema.key_value(people[0])
        hold = core.holds.place(schema.name(held.table), ",".join(map(str, key)), "a case")
        model.hold(held)

        core.rules.run("scrub")
        for row in model.due(world.scrubbed_along.target, [world.scrubbed_along]):
            row.has_private = False
        yield from compare("scrub")

        core.rules.run("purge")
        for row in model.due(world.ruled, []):
            row.exists = False
        yield from compare("purge")

        if world.archived:
            if core.rules.run("archive").done != len(model.due(world.archived, [])):
                yield "archive: another number of rows"
            yield from compare("archive")

        for person in people[:2]:
            _, content = core.privacy.access(schema.address(person))
            found = zipfile.ZipFile(io.BytesIO(content)).read("data.json")
            theirs = model.rows_of(person, for_access=True)
            yield from compare("access", json.dumps(json.loads(found)), model.markers(theirs))

        core.privacy.erase(schema.address(held))
        yield from compare("erasure under a hold")
        for person in people:
            if person is held:
                [request] = core.holds.release(str(hold.id))[1].requests
            else:
                [request] = core.privacy.erase(schema.address(person)).requests
            outside = model.pointing_from_outside(model.rows_of(person))
            model.erase(person)
            yield from compare("erasure")
            found = {line.table for line in request.receipt.not_reached}
            if request.receipt.refused or found != {*map(schema.name, outside)}:
                yield f"verdict: {request.receipt.refused or request.receipt.unaccepted}"


@pytest.mark.slow
@pytest.mark.parametrize("misleads", [False, True], ids=["plain names", "misleading names"])
@pytest.mark.parametrize("seed", SEEDS)
def test_upkeep_does_what_the_model_does_under_any_names(app, seed, misleads):
    assert list(mistakes(app, seed, misleads=misleads)) == []


def holds_follow_the_map_alone(monkeypatch):
    monkeypatch.setattr(data_map.DataMap, "for_holds", lambda graph, tx: graph)


def a_key_is_dropped_for_its_name(monkeypatch):
    find = data_map.find_edges

    def without(*arguments):
        edges = find(*arguments)
        return [e for e in edges if e.meaning != "link" or "refer" not in "".join(e.columns)]

    monkeypatch.setattr(data_map, "find_edges", without)


def related_says_what_an_erasure_does(monkeypatch):
    merged = presets.merged

    def with_actions(own, related, settings):
        related = list(related)
        deleted = {entry.label for entry in related if entry.on_erasure == "delete"}
        entries = merged(own, related, settings)
        return tuple(replace(e, on_erasure="delete") if e.label in deleted else e for e in entries)

    monkeypatch.setattr(presets, "merged", with_actions)


def a_scrub_looks_at_the_row_alone(monkeypatch):
    monkeypatch.setattr(RelatedLink, "has_member", lambda *_: compose("false"))


@pytest.mark.parametrize(
    ("put_back", "seed", "step"),
    [
        (holds_follow_the_map_alone, 2, "purge"),
        (a_key_is_dropped_for_its_name, 0, "access"),
        (related_says_what_an_erasure_does, 0, "erasure"),
        (a_scrub_looks_at_the_row_alone, 2, "scrub"),
    ],
)
@pytest.mark.slow
def test_the_model_notices_a_fault_that_is_put_in(app, monkeypatch, put_back, seed, step):
    put_back(monkeypatch)
    assert next(mistakes(app, seed, misleads=True)).startswith(f"{step}: [")
