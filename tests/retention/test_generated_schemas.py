"""Seeded schemas, rules and holds, each held against a model that shares no code with Upkeep."""

import random
from dataclasses import dataclass, field, replace

import pytest

from orchestration.common.errors import UpkeepError
from orchestration.data_map.changes import Change
from orchestration.data_map.holds import locating, protection
from orchestration.database import problems

KEYS = {
    "bigint": lambda n: str(n),
    "text": lambda n: f'{{a,"%s\\{n} ',
    "uuid": lambda n: f"00000000-0000-0000-0000-{n:012}",
    "numeric": lambda n: f"{n}.50",
}
NAMES = ["notes", "Odd %s Name", "select", "a.b"]
WORKING_LAYOUTS = ["plain", "deferrable", "inherited", "only", "partitioned"]
REFUSED_LAYOUTS = {"partial": "not unique", "rewritten": "rewrites each"}


@dataclass
class Row:
    table: str
    key: str
    is_old: bool
    parent: str | None = None


@dataclass
class Case:
    """`rows` has each row under the unique number in its column `n`."""

    seed: int
    rows: dict[int, Row] = field(default_factory=dict)
    held: set[int] = field(default_factory=set)

    def __post_init__(self):
        self.random = choose = random.Random(self.seed)
        self.schema, self.name = f"s{self.seed}", choose.choice(NAMES)
        self.key_type = choose.choice(list(KEYS))
        self.layout = choose.choice([*WORKING_LAYOUTS * 2, *REFUSED_LAYOUTS])
        can_repeat = self.layout in ("inherited", "only", "partitioned")
        self.repeats_keys = can_repeat and choose.random() < 0.5
        self.action = choose.choice(["delete", "scrub"])
        self.cascades = self.layout == "plain" and choose.random() < 0.7
        self.lists_children = choose.random() < 0.7
        self.has_history = choose.random() < 0.4
        self.afterwards = choose.choice([None, "rename", "move", "rekey"])

    @property
    def main(self):
        return f'{self.schema}."{self.name}"'

    def build(self, app):
        s, main = self.schema, self.main
        columns = f"(id {self.key_type} NOT NULL, n int NOT NULL, at timestamptz, secret text)"
        layouts = {
            "plain": f"{columns}; ALTER TABLE {main} ADD PRIMARY KEY (id)",
            "deferrable": f"{columns}; ALTER TABLE {main} ADD UNIQUE (id) DEFERRABLE",
            "partial": f"{columns}; CREATE UNIQUE INDEX ON {main} (id) WHERE at IS NULL",
            "inherited": f"{columns}; CREATE UNIQUE INDEX ON {main} (id);"
            f"CREATE TABLE {s}.heir () INHERITS ({main})",
            "partitioned": f"{columns} PARTITION BY RANGE (n);"
            f"CREATE UNIQUE INDEX ON {main} (id, n);"
            f"CREATE TABLE {s}.low PARTITION OF {main} FOR VALUES FROM (0) TO (7);"
            f"CREATE TABLE {s}.high PARTITION OF {main} DEFAULT",
            "rewritten": f"{columns}; ALTER TABLE {main} ADD PRIMARY KEY (id);"
            f"CREATE RULE d AS ON DELETE TO {main} DO ALSO DELETE FROM {s}.kids;"
            f"CREATE RULE u AS ON UPDATE TO {main} DO ALSO DELETE FROM {s}.kids",
        }
        app.sql(
            f"CREATE SCHEMA {s}; CREATE SCHEMA {s}_new; CREATE TABLE {s}.history"
            f" (id serial PRIMARY KEY, parent {self.key_type}, secret text);"
            f"CREATE TABLE {s}.kids (id int PRIMARY KEY, n int, parent {self.key_type}, "
            "secret text);"
            f"CREATE TABLE {main} {layouts.get(self.layout, layouts['inherited'])}"
        )
        if self.cascades:
            app.sql(
                f"ALTER TABLE {s}.kids ADD FOREIGN KEY (parent) REFERENCES {main} ON DELETE CASCADE"
            )
        self.fill(app)
        if self.has_history:
            copy = f"INSERT INTO {s}.history (parent, secret) VALUES (OLD.id, OLD.secret)"
            app.trigger(main, copy, "AFTER UPDATE OR DELETE")

    def fill(self, app):
        has_heir = self.layout in ("inherited", "only")
        for n in range(1, 11):
            key = KEYS[self.key_type](n - 6 if self.repeats_keys and n > 6 else n)
            row = self.rows[n] = Row(
                "heir" if has_heir and n > 6 else "main", key, self.random.random() < 0.5
            )
            table = f"{self.schema}.heir" if row.table == "heir" else self.main.replace("%", "%%")
            app.sql(
                f"INSERT INTO {table} VALUES (%s, %s, now() - %s * interval '9 days', 'x')",
                key,
                n,
                int(row.is_old),
            )
        for n in range(11, 19):
            parent = self.rows[self.random.randint(1, 6)].key
            self.rows[n] = Row("kids", str(n), False, parent)
            app.sql(f"INSERT INTO {self.schema}.kids VALUES (%s, %s, %s, 'x')", n, n, parent)

    def declare(self, app, schema, table, key="id"):
        how = {"action": self.action} | (
            {"personal": {"secret": "null"}} if self.action == "scrub" else {}
        )
        listed = ["history"] * self.has_history + ["kids"] * self.lists_children
        related = [{"schema": self.schema, "table": t, "link": "parent", **how} for t in listed]
        rule = {"schema": schema, "table": table, "key": key, "counts_from": "at", "period": "1w"}
        app.configure(rules=None)
        app.configure(
            rules={"tidy": rule | how | {"related": related, "only": self.layout == "only"}}
        )

    def hold_and_alter(self, app):
        self.declare(app, self.schema, self.name)
        holdable = [*range(1, 7), *(range(11, 19) if self.lists_children else ())]
        self.held = set(self.random.sample(holdable, 3))
        with app.open() as upkeep:
            for n in self.held:
                table = self.name if self.rows[n].table == "main" else "kids"
                upkeep.holds.place(f"{self.schema}.{table}", self.rows[n].key, "case 1")
        main, self.current = self.main, self.main
        if self.afterwards == "rename":
            app.sql(f"ALTER TABLE {main} RENAME TO renamed")
            self.declare(app, self.schema, "renamed")
            self.current = f"{self.schema}.renamed"
        elif self.afterwards == "move":
            app.sql(f"ALTER TABLE {main} SET SCHEMA {self.schema}_new")
            self.declare(app, f"{self.schema}_new", self.name)
            self.current = f'{self.schema}_new."{self.name}"'
        elif self.afterwards == "rekey" and not self.has_history:
            app.sql(f"ALTER TABLE {main} RENAME id TO code")
            self.declare(app, self.schema, self.name, key="code")

    def cause_of_refusal(self):
        if self.repeats_keys and self.layout != "only":
            return "same value in several rows"
        if self.cascades and self.action == "delete" and not self.lists_children:
            return "would cascade"
        return REFUSED_LAYOUTS.get(self.layout)

    def expected(self):
        """Each row's `secret`; a deleted row is left out."""
        held_keys = {self.rows[n].parent or self.rows[n].key for n in self.held}
        ruled = ("main",) if self.layout == "only" else ("main", "heir")
        due = {
            n
            for n, r in self.rows.items()
            if r.table in ruled and r.is_old and r.key not in held_keys
        }
        keys = {self.rows[n].key for n in due}
        taken = due | {
            n for n, row in self.rows.items() if self.lists_children and row.parent in keys
        }
        taken = set() if self.cause_of_refusal() else taken
        kept = {n: "x" for n in self.rows if n not in taken}
        return kept | (dict.fromkeys(taken) if self.action == "scrub" else {})

    def mistakes(self, app):
        self.build(app)
        self.hold_and_alter(app)
        try:
            told = str(app.run("tidy").refusals or "")
        except UpkeepError as error:
            told = str(error)
        cause = self.cause_of_refusal()
        found = dict(
            app.sql(
                f"SELECT n, secret FROM {self.current} UNION ALL SELECT n, "
                f"secret FROM {self.schema}.kids"
            )
        )
        facts = {
            "wrong rows": found != self.expected(),
            "copies in the history": app.count(f"{self.schema}.history WHERE secret IS NOT NULL"),
            f"said: {told}": cause not in told if cause else told,
        }
        app.sql("DELETE FROM upkeep.holds")
        (app.settings.home / "obligations.json").unlink(missing_ok=True)
        with app.open() as upkeep:  # the next case starts without this one's obligations
            upkeep.privacy.store_obligations()
        return [mistake for mistake, is_so in facts.items() if is_so]


@pytest.mark.slow
def test_only_due_and_unheld_rows_and_their_listed_relatives_change(app):
    cases = [Case(seed) for seed in range(40)]
    assert {case.seed: found for case in cases if (found := case.mistakes(app))} == {}
    assert {case.layout for case in cases} == {*WORKING_LAYOUTS, *REFUSED_LAYOUTS}
    assert 15 < sum(not case.cause_of_refusal() for case in cases) < 35


def without_the_checks_on_keys(monkeypatch):
    write = Change.write

    def unguarded(change, *arguments):
        return write(replace(change, table=replace(change.table, key_is_shared=True)), *arguments)

    monkeypatch.setattr(problems, "_key_repeats", lambda *_: False)
    monkeypatch.setattr(Change, "write", unguarded)
    return lambda case: case.repeats_keys and case.layout == "inherited"


def with_holds_by_name_alone(monkeypatch):
    def by_name(tx, group, entries):
        return [entry.table for entry in entries if entry.label == group.table_name]

    monkeypatch.setattr(locating, "_candidates", by_name)
    monkeypatch.setattr(protection.Protection, "require_no_lost_hold", lambda *_: None)
    return lambda case: case.afterwards == "rename" and not case.cause_of_refusal()


@pytest.mark.parametrize("take_out", [without_the_checks_on_keys, with_holds_by_name_alone])
def test_the_model_notices_when_a_safeguard_is_taken_out(app, monkeypatch, take_out):
    is_at_risk = take_out(monkeypatch)
    # Without the refusal, the model asks for what it would ask of a table that works.
    monkeypatch.setattr(Case, "cause_of_refusal", lambda case: REFUSED_LAYOUTS.get(case.layout))
    cases = filter(is_at_risk, map(Case, range(40)))
    assert any("wrong rows" in case.mistakes(app) for case in cases)
