"""What discovery knows before it judges: tables, samples, pointers, and the map so far."""

from collections import defaultdict
from collections.abc import Sequence

from orchestration.common.wording import words_of
from orchestration.data_map.credentials import is_secret_column, is_table_of_credentials
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.fields import Field
from orchestration.database import Queries, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.pointers import Pointer, PointerFinder
from orchestration.onboarding.draft.vocabulary import singular
from orchestration.privacy.discovery import Examined, examine, is_named_for_people, is_role
from orchestration.settings import Settings

SQL = Queries(__file__)


class Survey:
    def __init__(self, tx: Transaction, settings: Settings, entries: Sequence[MapEntry]) -> None:
        self.tx, self.settings, self.map = tx, settings, DataMap.load(tx, entries)
        self.tables = {each.label: each for each in examine(tx, settings.privacy.phone_region, {})}
        self.keys = {label: catalog.best_key(tx, each.table) for label, each in self.tables.items()}
        self.unique = {label: catalog.unique_keys(tx, e.table) for label, e in self.tables.items()}
        finder = PointerFinder(tx, self.tables, self.keys, self._logins())
        self.pointers = {label: finder.of(each) for label, each in self.tables.items()}
        self.pointers_to = defaultdict[str, list[Pointer]](list)
        for pointer in (p for each in self.pointers.values() for p in each):
            self.pointers_to[pointer.target].append(pointer)

    def noun(self, label: str) -> str:
        return singular(self.tables[label].table.name)

    def last_word(self, label: str) -> str:
        return self.noun(label).rpartition("_")[2]

    def is_required(self, pointer: Pointer) -> bool:
        """Some frameworks allow NULL in every column, which then says nothing."""
        columns = self.tables[pointer.table].columns.values()
        says_nothing = not any(
            c.not_null and c.category != "B"
            for c in columns
            if c.name not in self.keys[pointer.table]
        )
        return pointer.is_required or (says_nothing and not pointer.key)

    def entry(self, label: str) -> MapEntry | None:
        """If the settings state it for requests."""
        entry = self.map.entries.get(label)
        return entry if entry and entry.is_stated else None

    def is_stated(self, pointer: Pointer) -> bool:
        entry = self.entry(pointer.table)
        if entry and pointer.column in entry.in_question:
            return False
        if pointer.key:
            edges = (edge for edge in self.map.edges if edge.foreign_key == pointer.key)
            return all(edge.meaning != "unstated" for edge in edges)
        owned = (e for e in self.map.links if e.owner_points and e.owner == pointer.table)
        known = {
            *(entry.known_fields if entry else ()),
            *(n for e in owned for n in e.owner_columns),
        }
        return pointer.column in known

    def identifiers(self, label: str) -> dict[str, list[str]]:
        """An address that is unconfirmed, or is there for another purpose, may be anybody's."""
        found = defaultdict(list)
        for guess in self.tables[label].guesses:
            is_own = not (is_role(guess.field) or words.NOT_THEIR_OWN.search(words_of(guess.field)))
            if guess.kind in ("email", "phone") and guess.is_whole_value and is_own:
                found[guess.kind].append(guess.field)
        return dict(found)

    def texts(self, label: str) -> list[str]:
        """The columns that may hold what somebody has written."""
        taken = {
            *self.keys[label],
            *(n for p in self.pointers[label] for n in (*p.columns, *p.when)),
        }
        return [
            name
            for name, column in self.tables[label].columns.items()
            if column.could_be_personal and name not in taken
            if not words.STRUCTURE.search(words_of(name))
        ]

    def private_rows(self, label: str) -> dict[str, str | int]:
        """A saved search that its author has shared is the team's."""
        values: dict[str, str | int] = {"B": "false", "N": 0, "S": "private"}
        columns = self.tables[label].columns if words.SAVED_VIEW.search(self.noun(label)) else {}
        return {
            name: values[column.category]
            for name, column in columns.items()
            if words.IS_PUBLIC.search(words_of(name))
            and column.category in values
            and self.keys[label]
        }

    def has_password(self, label: str) -> bool:
        columns = self.tables[label].columns.values()
        return any("pass" in c.name.lower() and is_secret_column(c, "") for c in columns)

    def is_one_to_one(self, pointer: Pointer) -> bool:
        return pointer.columns in self.unique[pointer.table]

    def has_no_repeats(self, pointer: Pointer) -> bool:
        each = self.tables[pointer.table]
        if self.is_one_to_one(pointer) or each.sample is None:
            return self.is_one_to_one(pointer)
        query = SQL.spread.format(value=Key.of(*pointer.columns).text, table=each.table.sql)
        values, distinct = self.tx.tuples(query)[0]
        return bool(values == distinct)

    def agreement(self, pointer: Pointer, field: str) -> tuple[int, int, int]:
        """Counts of sampled addresses: in rows with an owner, equal to the owner's, and unequal."""
        own, owners = self.tables[pointer.table], self.tables[pointer.target]
        known = self.identifiers(pointer.target).get("email")
        if not known or own.sample is None or owners.sample is None:
            return 0, 0, 0
        query = SQL.agreement.format(
            table=own.table.sql,
            link=Key.of(*pointer.columns).text,
            address=Field.parse(field).text,
            owners=owners.table.sql,
            key=Key.of(*pointer.target_columns).text,
            known=Field.parse(known[0]).text,
        )
        owned, agreeing, ownerless = self.tx.tuples(query)[0]
        return owned, agreeing, ownerless

    def _logins(self) -> list[str]:
        """The tables that `user_id` or `author_id` may mean, the likeliest first."""

        def is_login(each: Examined) -> bool:
            noun = self.noun(each.label)
            if words.HISTORY.search(noun) or is_table_of_credentials(each.table.name):
                return False
            has_name = any(words.USER_NAME.search(words_of(name)) for name in each.columns)
            has_address = bool(self.identifiers(each.label))
            is_named = is_named_for_people(each.table) or noun.endswith(("user", "account"))
            is_user = noun.endswith("user") and (has_name or has_address)
            return is_user or (
                is_named and self.has_password(each.label) and (has_name or has_address)
            )

        found = [label for label, each in self.tables.items() if is_login(each)]
        found = found or [
            k
            for k, e in self.tables.items()
            if is_named_for_people(e.table) and self.identifiers(k)
        ]
        return sorted(found, key=lambda label: (not self.has_password(label), len(label)))
