"""Seeded schemas full of people, in which each personal value is a marker that occurs once."""

import io
import json
import random
import re
import subprocess
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

import pytest

from orchestration.local.binaries import find_binaries

PEOPLE = (1, 2, 3)
MARKER = re.compile(r"marker\d+x")


@dataclass
class Table:
    name: str
    sql: str
    key: list[str]
    on_erasure: str
    rows: list[tuple[int, list[int]]] = field(default_factory=list)  # each one's person and key


class World:
    """Person 1 asks. `markers` has each marker's table and owners."""

    def __init__(self, app, seed):
        self.app, self.random = app, random.Random(seed)
        self.numbers, self.markers, self.map = count(100), defaultdict(set), {}
        app.sql('CREATE SCHEMA "Other"')
        self.tables = [self.add_people()]
        for number in range(self.random.randint(3, 6)):
            self.tables.append(self.add_child(f"child{number}", self.random.choice(self.tables)))
        app.configure(map={k: {"when_shared": "keep"} | v for k, v in self.map.items()})

    def marker(self, table, *owners):
        marker = f"marker{next(self.numbers)}x"
        self.markers[table, frozenset(owners)].add(marker)
        return marker

    def add_people(self):
        app, how = self.app, self.random.choice(["scrub", "scrub", "delete"])
        app.sql(
            "CREATE TABLE places (id int PRIMARY KEY, street text);"
            "CREATE TABLE person (id int PRIMARY KEY, email text UNIQUE, name text, favourite int,"
            " place_id int REFERENCES places, referrer_id int REFERENCES person ON DELETE SET NULL)"
        )
        places = {1: 1, 2: self.random.choice([1, 2]), 3: 3}
        for place in sorted(set(places.values())):
            app.add(
                "places",
                id=place,
                street=self.marker("places", *(p for p in PEOPLE if places[p] == place)),
            )
        self.addresses = {
            person: f"{self.marker('person', person)}@example.org" for person in PEOPLE
        }
        for person, address in self.addresses.items():
            app.add(
                "person",
                id=person,
                email=address,
                name=self.marker("person", person),
                place_id=places[person],
                referrer_id=person - 1 or None,
            )
        self.map["person"] = {
            "identifiers": {"email": "email"},
            "personal": {"name": "null"},
            "refers_to": ["referrer_id"],
            "on_erasure": how,
        }
        self.map["places"] = {
            "owned_by": ["person.place_id"],
            "personal": {"street": "null"},
            "on_erasure": how,
        }
        return Table("person", "person", ["id"], how, [(person, [person]) for person in PEOPLE])

    def add_child(self, name, parent):
        choose = self.random
        schema, key = choose.choice(["public", "Other"]), choose.choice([["id"], ["part", "id"]])
        has_foreign_key = choose.random() < 0.7
        # A row that stays cannot point at one that goes.
        must_go = has_foreign_key and parent.on_erasure == "delete"
        how = "delete" if must_go else choose.choice(["scrub", "delete", "keep"])
        table = Table(name, f'"{schema}".{name}', key, how)
        link = [f"up_{column}" for column in parent.key]
        parts = [f"{column} int" for column in ("part", "id", *link)] + [
            "note text",
            "doc jsonb",
            f"PRIMARY KEY ({', '.join(key)})",
        ]
        if has_foreign_key:
            parts.append(f"FOREIGN KEY ({', '.join(link)}) REFERENCES {parent.sql}")
        create = f"CREATE TABLE {table.sql} ({', '.join(parts)})"
        if choose.random() < 0.3:
            create += " PARTITION BY HASH (id)" + "".join(
                f"; CREATE TABLE {name}_{n} PARTITION OF {table.sql} FOR VALUES WITH (MODULUS 2, "
                f"REMAINDER {n})"
                for n in (0, 1)
            )
        self.app.sql(create)
        self.fill(table, parent, link)
        if (
            parent.name == "person"
            and key == ["id"]
            and "cycle" not in self.map["person"].get("purpose", "")
        ):
            self.map["person"]["purpose"] = (
                "has a cycle" if how != "delete" or parent.on_erasure == "delete" else ""
            )
            if self.map["person"]["purpose"]:
                self.app.sql(
                    f"ALTER TABLE person ADD FOREIGN KEY (favourite) REFERENCES {table.sql}"
                )
                self.map["person"]["refers_to"].append("favourite")
                for person, [row] in table.rows:
                    self.app.sql("UPDATE person SET favourite = %s WHERE id = %s", row, person)
        entry = self.map[name] = {
            "schema": schema,
            "on_erasure": how,
            "personal": {"note": "null", "doc->a->b": "null"},
        }
        entry |= {"keep_reason": "the law"} if how == "keep" else {}
        entry["link"] = {"column": link} | ({} if has_foreign_key else {"to": parent.name})
        return table

    def fill(self, table, parent, link):
        # With two columns in the key, each one alone repeats across people.
        free = (
            [(part, n) for part in range(5) for n in range(9)]
            if len(table.key) == 2
            else [(0, n) for n in range(45)]
        )
        self.random.shuffle(free)
        for person, parent_key in parent.rows[:20]:
            for _ in range(self.random.randint(1, 2)):
                part, number = free.pop()
                doc = json.dumps({"a": {"b": self.marker(table.name, person)}})
                self.app.add(
                    table.sql,
                    part=part,
                    id=number,
                    note=self.marker(table.name, person),
                    doc=doc,
                    **dict(zip(link, parent_key, strict=True)),
                )
                table.rows.append((person, [part, number][-len(table.key) :]))

    def those(self, wanted):
        return {
            marker
            for place, markers in self.markers.items()
            if wanted(*place)
            for marker in markers
        }


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_access_gives_all_of_one_person_and_erasure_leaves_only_what_the_receipt_names(app, seed):
    world = World(app, seed)
    own = world.those(lambda _, owners: owners == {1})
    with app.open() as upkeep:
        _, content = upkeep.privacy.access(world.addresses[1])
        [request] = upkeep.privacy.erase(world.addresses[1]).requests
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        as_csv = b"".join(file.read(name) for name in file.namelist() if name.endswith(".csv"))
        for text in (file.read("index.html"), file.read("data.json"), as_csv):
            assert set(MARKER.findall(text.decode())) == own

    assert request.state == "done", request.receipt.refused
    kept = {line.table.removeprefix("Other.") for line in request.receipt.kept}
    assert kept <= {table.name for table in world.tables if table.on_erasure == "keep"}
    dump = subprocess.run(
        [find_binaries() / "pg_dump", app.url], capture_output=True, text=True, check=True
    )
    assert set(MARKER.findall(dump.stdout)) == world.those(
        lambda table, owners: owners != {1} or table in kept
    )
    assert bool(request.receipt.shared) == bool(world.those(lambda _, owners: owners == {1, 2}))
