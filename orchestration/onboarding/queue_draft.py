"""Recognises an application's own table of webhook deliveries, and drafts its section."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestration.database import Table, Transaction, catalog
from orchestration.database.problems import quoted
from orchestration.database.queries import compose, identifier, literal
from orchestration.onboarding.toml_text import as_toml

_TABLE = re.compile(r"hook|deliver|outbox|dispatch|callback", re.IGNORECASE)
_ENDPOINTS = re.compile(r"hook|endpoint|subscri|callback|destination", re.IGNORECASE)
# By reference name: what it is usually called, the likeliest first, and its type categories.
_COLUMNS = {
    "webhook_url": (
        "webhookurl url targeturl endpointurl payloadurl callbackurl requesturl endpoint",
        "S",
    ),
    "payload": ("payload requestbody payloadcontent requestpayload body data", "SU"),
    "signing_secret": ("signingsecret secret secretkey webhooksecret", "S"),
    "event_type": ("eventtype event eventname webhooktype topic type", "SE"),
    "created_at": ("createdat created insertedat", "D"),
    "status": ("status state deliverystatus", "SEN"),
    "succeeded": ("success succeeded successful issucceed issuccess", "B"),
    "finished": ("isdelivered finished", "B"),
    "delivered_at": ("deliveredat sentat succeededat", "D"),
    "active": ("active isactive enabled isenabled", "B"),
}
_STATUSES = {
    "failed": "failed failure error errored",
    "on_delivered": "succeeded success successful delivered sent completed done ok",
    "on_dead": "givenup dead abandoned exhausted discarded permanentlyfailed",
}
_SAMPLE = "SELECT DISTINCT {0}::text FROM (SELECT {0} FROM {1} LIMIT 100000) sample LIMIT 50"
_LABELS = """SELECT enumlabel::text FROM pg_enum JOIN pg_attribute ON atttypid = enumtypid
WHERE attrelid = %(oid)s AND attname = %(column)s"""


@dataclass(frozen=True)
class _Parent:
    """A table that the rows point at, such as that of their endpoints."""

    table: Table
    key: str
    column: str


def draft_queue(tx: Transaction, tables: list[Table]) -> list[str]:
    """Empty if no table looks like one."""
    drafts = [_Draft(tx, table, tables) for table in tables if _TABLE.search(table.name)]
    if not (fitting := [draft for draft in drafts if draft.fits]):
        return []
    first, *others = sorted(fitting, key=lambda draft: not draft.find(draft.table, "payload"))
    rivals = [f"# TODO: or is it one of {as_toml([d.table.label for d in others])}?"] * bool(others)
    return ["[tables.dispatch_errors]", *rivals, *first.lines()]


class _Draft:
    def __init__(self, tx: Transaction, table: Table, tables: list[Table]) -> None:
        self.table = table
        self._tx = tx
        self._key = catalog.best_key(tx, table)
        self._parents = list(self._find_parents(tables))

    @property
    def fits(self) -> bool:
        has_state = any(self.find(self.table, n) for n in ("status", "succeeded", "delivered_at"))
        has_request = self._source("webhook_url") and self._source("payload")
        return bool(len(self._key) == 1 and has_state and has_request)

    def find(self, table: Table, name: str) -> str | None:
        words, categories = _COLUMNS[name]
        columns = catalog.columns(self._tx, table).values()
        known = {
            _plain(each.name): each.name
            for each in columns
            if each.category in categories and each.base_type not in ("uuid", "bytea")
        }
        return next((known[word] for word in words.split() if word in known), None)

    def lines(self) -> Iterator[str]:
        if self.table.schema != "public":
            yield f"schema = {as_toml(self.table.schema)}"
        yield f"table = {as_toml(self.table.name)}"
        yield from self._choice()
        if self._key != ("id",):
            yield f"columns.id = {as_toml(self._key[0])}"
        for name in ("webhook_url", "payload", "event_type", "created_at"):
            if source := self._source(name):
                yield f"columns.{name} = {source}"
        if event := self._source("event_type"):
            yield f"columns.target_workflow = {event}"
        if secret := self._source("signing_secret"):
            yield "# TODO: say under [dispatch.signature] how your application signs with this."
            yield f"columns.signing_secret = {secret}"
        own = ("attempt_count", "max_attempts", "next_retry_at", "resolved_at")
        if taken := [name for name in own if name in catalog.columns(self._tx, self.table)]:
            yield "# The application's own retries may have used these up, so Upkeep keeps its own."
            yield f"absent = {as_toml(taken)}"

    def _choice(self) -> Iterator[str]:
        """The filter, and the outcomes."""
        condition, outcomes = self._by_status() or self._by_flag()
        if not condition:
            yield "# TODO: which rows have failed, and what marks one as delivered? For example:"
            yield '# filter = "status = 2", and on_delivered = { status = "1" }'
            yield 'filter = "false"'
            return
        for parent in self._parents:
            if self.find(parent.table, "webhook_url") and (
                flag := self.find(parent.table, "active")
            ):
                condition += f" AND {self._looked_up(parent, flag)}"
        yield "# TODO: are these the rows that your application will not send by itself?"
        yield f"filter = {as_toml(condition)}"
        for outcome, (column, value) in outcomes.items():
            yield f"{outcome} = {{ {as_toml(column)} = {as_toml(value)} }}"
        if "on_delivered" not in outcomes:
            yield """# TODO: what marks a row as delivered? on_delivered = { status = "'sent'" }"""

    def _by_status(self) -> tuple[str, dict[str, tuple[str, str]]] | None:
        if not (column := self.find(self.table, "status")):
            return None
        values = {_plain(value): literal(value).as_string() for value in self._values(column)}
        found = {
            meaning: (column, next(values[word] for word in words.split() if word in values))
            for meaning, words in _STATUSES.items()
            if values.keys() & words.split()
        }
        failed = found.pop("failed", None)
        return (f"{quoted(self._tx, column)} = {failed[1]}", found) if failed else None

    def _by_flag(self) -> tuple[str, dict[str, tuple[str, str]]]:
        if flag := self.find(self.table, "succeeded"):
            condition = f"NOT {quoted(self._tx, flag)}"
            if finished := self.find(self.table, "finished"):
                condition += f" AND {quoted(self._tx, finished)}"
            return condition, {"on_delivered": (flag, "true")}
        # Beside a status, a missing time may also mean that the row is pending or cancelled.
        if (time := self.find(self.table, "delivered_at")) and not self.find(self.table, "status"):
            return f"{quoted(self._tx, time)} IS NULL", {"on_delivered": (time, "now()")}
        return "", {}

    def _values(self, column: str) -> list[str]:
        tx, table = self._tx, self.table
        values = tx.column(_LABELS, oid=catalog.relation(tx, table).oid, column=column)
        for check in catalog.check_constraints(tx, table):
            if check.columns == [column]:
                values += re.findall(r"'([^']+)'", check.condition)
        if catalog.has_right(tx, table, "SELECT"):
            values += tx.column(compose(_SAMPLE, identifier(column), table.sql))
        return list(filter(None, values))

    def _source(self, name: str) -> str | None:
        """As the settings write it."""
        if column := self.find(self.table, name):
            return as_toml(column)
        for parent in self._parents:
            # An endpoint has no payload, and nothing but an endpoint has the secret.
            is_endpoint = bool(_ENDPOINTS.search(parent.table.name))
            has_url = bool(self.find(parent.table, "webhook_url"))
            fits = (
                is_endpoint and has_url
                if name in ("webhook_url", "signing_secret")
                else not has_url
            )
            if fits and name != "created_at" and (column := self.find(parent.table, name)):
                return f"{{ sql = {as_toml(self._looked_up(parent, column))} }}"
        return None

    def _looked_up(self, parent: _Parent, column: str) -> str:
        tx, other = self._tx, parent.table
        own = quoted(tx, self.table.name, parent.column)
        place = quoted(tx, *([other.schema] if other.schema != "public" else []), other.name)
        key = quoted(tx, parent.key)
        return f"(SELECT p.{quoted(tx, column)} FROM {place} p WHERE p.{key} = {own})"

    def _find_parents(self, tables: list[Table]) -> Iterator[_Parent]:
        """By foreign key, or else by a name such as `hook_id` for the table `webhook`."""
        tx, table = self._tx, self.table
        keys = [
            k
            for k in catalog.foreign_keys(tx)
            if k.table.label == table.label and not k.columns[1:]
        ]
        yield from (_Parent(key.target, key.target_columns[0], key.columns[0]) for key in keys)
        for column in sorted(catalog.columns(tx, table).keys() - {key.columns[0] for key in keys}):
            if (stem := _plain(column).removesuffix("id")) and stem != _plain(column):
                named = [t for t in tables if _plain(t.name).removesuffix("s").endswith(stem)]
                if (
                    len(named) == 1
                    and named[0] != table
                    and catalog.best_key(tx, named[0]) == ("id",)
                ):
                    yield _Parent(named[0], "id", column)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
