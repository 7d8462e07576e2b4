"""A seeded application: tables, keys, a map, rules and rows, under plain or misleading names."""

import json
import random

from tests.data_map.model import Key, Model, Row, Table

MISLEADING = ["customer_reference", "manager_id", "approved_by", "sponsor", "user_id", "Order No"]
TABLES = ["users", "teams", "customers", "order", "Referrals", "products", "people", "audit"]
OLD, NEW = "2020-01-01", "2999-01-01"


class World:
    def __init__(self, seed):
        self.random = choose = random.Random(seed)
        self.tables = []
        owned = self.add_table()
        self.people = [self.add_table(is_people=True) for _ in range(choose.choice([1, 2]))]
        for table in self.people:
            table.on_erasure = choose.choice(["scrub", "scrub", "delete"])
            self.add_key(table, owned, "owned_by", choose.choice(["foreign", "declared"]))
        self.add_key(self.people[-1], self.people[0], "refers_to", "foreign")
        for _ in range(choose.randint(4, 5)):
            self.add_mapped_table()
        self.mapped = list(self.tables)
        # A rule alone names the last, and nothing names the one between.
        between, self.ruled = self.add_table(is_mapped=False), self.add_table(is_mapped=False)
        staying = [table for table in self.mapped if table.on_erasure != "delete"]
        self.add_key(between, choose.choice(staying), "unstated", "foreign")
        self.add_key(self.ruled, between, "unstated", "foreign")
        self.fill()
        links = [k for t in self.mapped for k in t.keys if k.meaning == "link"]
        self.scrubbed_along, self.deleted_along = choose.choice(links), choose.choice(links)
        self.archived = choose.choice([*filter(self.can_be_archived, self.mapped)] or [None])
        self.model = Model(self.tables)

    def add_table(self, **traits):
        key = self.random.choice(["id", "code", "pair"])
        self.tables.append(Table(len(self.tables), key, **traits))
        return self.tables[-1]

    def add_mapped_table(self):
        choose, targets = self.random, list(self.tables)
        table = self.add_table(
            on_erasure=choose.choice(["scrub", "scrub", "delete", "keep"]),
            goes_with_any=choose.random() < 0.25,
        )
        forms = ["foreign", "foreign", "declared", "to unique", "polymorphic"]
        for meaning in ["link", *choose.choices(["link", "refers_to"], k=choose.randint(0, 2))]:
            self.add_key(table, choose.choice(targets), meaning, choose.choice(forms))

    def add_key(self, table, target, meaning, form):
        if target.key == "pair" and (
            form == "polymorphic" or (meaning, form) == ("owned_by", "declared")
        ):
            form = "foreign"
        must_clear = form == "foreign" and target.on_erasure == "delete"
        clears = must_clear or (meaning == "refers_to" and self.random.random() < 0.5)
        table.keys.append(Key(table, target, meaning, form, clears))

    def fill(self):
        choose = self.random
        for table in self.tables:
            count = 4 // len(self.people) if table.is_people else 6
            table.rows = [
                Row(table, n, choose.random() < 0.6, choose.random() < 0.7) for n in range(count)
            ]
        for key in (key for table in self.tables for key in table.keys):
            for row in key.table.rows:
                if choose.random() < 0.85:
                    row.points_at[key] = choose.choice(key.target.rows[:4])

    def can_be_archived(self, table):
        """A file notes a row's people, and not the ways to them, which `when_shared` may need."""

        def above(table):
            links = [key.target for key in table.keys if key.meaning == "link"]
            return [*links, *(each for target in links for each in above(target))]

        is_leaf = not any(key.target is table for each in self.tables for key in each.keys)
        is_plain = not any(each.goes_with_any for each in (table, *above(table)))
        return (
            is_leaf and not table.is_people and (is_plain or all(t.is_people for t in above(table)))
        )


class Schema:
    """The world in PostgreSQL and in the settings."""

    def __init__(self, app, world, *, misleads):
        self.app, self.world, self.misleads = app, world, misleads
        for table in world.tables:
            self.create(table)
        for table in world.tables:
            for row in table.rows:
                self.insert(row)
        for key in (key for table in world.tables for key in table.keys if key.form == "foreign"):
            columns, targets = quoted(self.columns(key)), quoted(self.key_of(key.target))
            app.sql(
                f'ALTER TABLE "{self.name(key.table)}" ADD FOREIGN KEY ({columns}) '
                f'REFERENCES "{self.name(key.target)}" ({targets})'
            )
        app.configure(map={self.name(t): self.entry(t) for t in world.mapped}, rules=self.rules())

    def name(self, table):
        return f"{TABLES[table.number % 8]}{table.number}" if self.misleads else f"t{table.number}"

    def own(self, column):
        other = {"private": "status", "plain": "iban", "address": "city", "at": "deleted_at"}
        return other[column] if self.misleads else column

    def key_of(self, table):
        names = ["owner_id", "position"] if self.misleads else ["part", "id"]
        return names if table.key == "pair" else names[1:]

    def columns(self, key):
        """A key that only refers is named after its target, as a link would be."""
        place = key.table.keys.index(key)
        name = f"key{place}"
        if self.misleads and key.meaning == "refers_to":
            name = f"{'_' * place}{self.name(key.target)}_id"
        elif self.misleads:
            name = MISLEADING[(place + key.table.number) % 6]
        is_pair = key.target.key == "pair" and key.form != "to unique"
        return [f"{name} part", name] if is_pair else [name]

    def key_value(self, row):
        number = row.number
        return {"id": [number], "code": [f"c{number}"], "pair": [number % 2, number // 2]}[
            row.table.key
        ]

    def address(self, row):
        return f"person{row.table.number}r{row.number}@example.org"

    def create(self, table):
        def type_of(table):
            return "text" if table.key == "code" else "int"

        types = dict.fromkeys(self.key_of(table), type_of(table))
        types |= dict.fromkeys(map(self.own, ("private", "plain", "address")), "text")
        types |= {self.own("at"): "date", "number": "int UNIQUE"}
        for key in table.keys:
            kind = {"to unique": "int", "polymorphic": "text"}.get(key.form, type_of(key.target))
            types |= dict.fromkeys(self.columns(key), kind) | {self.type_column(key): "text"}
        columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
        key = quoted(self.key_of(table))
        self.app.sql(f'CREATE TABLE "{self.name(table)}" ({columns}, PRIMARY KEY ({key}))')

    def type_column(self, key):
        return f"{self.columns(key)[-1]} type"

    def insert(self, row):
        table, markers = row.table, {marker[:2]: marker for marker in row.markers}
        values = dict(zip(self.key_of(table), self.key_value(row), strict=True)) | {
            self.own("private"): markers.get("pr"),
            self.own("plain"): markers["pl"],
            self.own("address"): self.address(row) if table.is_people else None,
            self.own("at"): OLD if row.is_old else NEW,
            "number": 5 - row.number,  # another row has this as its key
        }
        for key in table.keys:
            to = row.points_at.get(key)
            if to or key.form == "polymorphic":
                value = self.key_value(to or key.target.rows[0])
                value = [5 - to.number] if key.form == "to unique" else value
                values |= dict(zip(self.columns(key), map(str, value), strict=True))
                values[self.type_column(key)] = "Target" if to else "Other"
        name = f'"{self.name(table)}"'
        self.app.sql(
            f"INSERT INTO {name} SELECT * FROM json_populate_record(NULL::{name}, %s)",
            json.dumps(values),
        )

    def link(self, key):
        target = self.name(key.target)
        return {"column": self.columns(key)} | {
            "foreign": {},
            "declared": {"to": target},
            "to unique": {"to": f"{target}.number"},
            "polymorphic": {"to": target, "when": {self.type_column(key): "Target"}},
        }[key.form]

    def entry(self, table):
        entry = {"personal": {self.own("private"): "null"}, "on_erasure": table.on_erasure}
        entry |= {"keep_reason": "the law"} if table.on_erasure == "keep" else {}
        entry |= {"identifiers": {"email": self.own("address")}} if table.is_people else {}
        entry |= {"when_shared": "erase" if table.goes_with_any else "keep"}
        entry |= {"not_personal": [self.own("plain"), self.own("address")][: 2 - table.is_people]}
        entry["not_personal"] += [*self.key_of(table), *map(self.type_column, table.keys)]
        for key in (key for each in self.world.tables for key in each.keys):
            if key.meaning == "owned_by" and key.target is table:
                place = f"{self.name(key.table)}.{self.columns(key)[-1]}"
                entry.setdefault("owned_by", []).append(place)
            elif key.meaning != "owned_by" and key.table is table:
                entry.setdefault(key.meaning, []).append(self.link(key) | {"clear": key.clears})
        return entry

    def rules(self):
        def rule(table, action, **more):
            place = {"table": self.name(table), "key": self.key_of(table)}
            return place | {"counts_from": self.own("at"), "period": "1y", "action": action, **more}

        def related(key, action, **more):
            place = {"table": self.name(key.table), "key": self.key_of(key.table)}
            return [place | {"link": self.link(key), "action": action, **more}]

        world, personal = self.world, {self.own("private"): "null"}
        scrubbed, deleted = world.scrubbed_along, world.deleted_along
        rules = {
            "scrub": rule(
                scrubbed.target, "scrub", related=related(scrubbed, "scrub", personal=personal)
            ),
            "purge": rule(world.ruled, "delete"),
            "never_run": rule(deleted.target, "delete", related=related(deleted, "delete")),
        }
        if world.archived:
            archive = {"url": "archive", "format": "jsonl"}
            rules["archive"] = rule(world.archived, "delete", archive=archive)
        return rules


def quoted(names):
    return ", ".join(f'"{name}"' for name in names)
