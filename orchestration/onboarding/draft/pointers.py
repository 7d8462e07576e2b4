"""Finds what points at what: by foreign keys, and by names and values where there are none."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestration.common.wording import words_of
from orchestration.data_map.credentials import looks_like_credential
from orchestration.database import Queries, Query, Transaction, catalog
from orchestration.database.keys import Key
from orchestration.database.queries import compose, identifier
from orchestration.onboarding.draft import vocabulary as words
from orchestration.onboarding.draft.vocabulary import singular
from orchestration.privacy.discovery import Examined

SQL = Queries(__file__)
_LEAST_SHARE_FOUND = 0.7
_ID = re.compile(r"_(id|uuid|pk|fk|ref)$")
_ROLES = (words.USER, words.AUTHOR, words.CUSTOMER, words.FOUNDER, words.RECEIVER, words.REFERS)
_CLASS = re.compile(r"[A-Za-z_][\w:\\.]{0,80}")

ExaminedTables = Mapping[str, Examined]


@dataclass(frozen=True, eq=False)
class Pointer:
    table: str
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]
    evidence: str
    is_required: bool
    key: catalog.ForeignKey | None = None
    when: Mapping[str, str | int] = field(default_factory=dict)
    is_history: bool = False  # its table keeps earlier forms of the target's rows

    @property
    def column(self) -> str:
        return self.columns[-1]

    @property
    def role(self) -> str:
        return _ID.sub("", words_of(self.column))

    def as_setting(self, section: str) -> Any:
        """`section` is the target's name in the map."""
        if self.key:
            return self.column if len(self.columns) == 1 else {"column": list(self.columns)}
        found = {"column": self.column, "to": f"{section}.{self.target_columns[0]}"}
        return found | ({"when": dict(self.when)} if self.when else {})


class PointerFinder:
    def __init__(
        self,
        tx: Transaction,
        tables: ExaminedTables,
        keys: Mapping[str, tuple[str, ...]],
        logins: Collection[str],
    ) -> None:
        """A key named after a role, such as `author_id`, may lead to one of the `logins`."""
        self._tx, self._tables, self._keys, self._logins = tx, tables, keys, logins
        self._foreign = [
            k for k in catalog.foreign_keys(tx) if {k.table.label, k.target.label} <= {*tables}
        ]

    def of(self, each: Examined) -> list[Pointer]:
        found = [
            self._declared(each, key) for key in self._foreign if key.table.label == each.label
        ]
        if each.sample is None:
            return found
        pairs = list(self._pairs(each))
        taken = {name for p in found for name in p.columns} | {name for name, _ in pairs}
        found += [p for name, kind in pairs for p in self._polymorphic(each, name, kind)]
        free = [c for name, c in each.columns.items() if name not in taken and _may_be_a_key(c)]
        found += self._of_history(each, [column.name for column in free])
        free = [c for c in free if all(p.column != c.name for p in found)]
        found += filter(None, (self._by_name(each, column) for column in free))
        if not any(p.target in self._logins for p in found) and each.label not in self._logins:
            found += (p for column in free for p in self._by_values_alone(each, column))
        return found

    def _declared(self, each: Examined, key: catalog.ForeignKey) -> Pointer:
        is_required = each.columns[key.columns[-1]].not_null or key.deletes_along
        ends = each.label, tuple(key.columns), key.target.label, tuple(key.target_columns)
        return Pointer(*ends, f"a foreign key leads to {key.target.label}", is_required, key)

    def _pairs(self, each: Examined) -> Iterator[tuple[str, str]]:
        """Each column with an id, and the one that says which table that is an id of."""
        by_words = {words_of(name): name for name in each.columns}
        declared = {key.columns[-1] for key in self._foreign if key.table.label == each.label}
        for name, column in by_words.items():
            stem = _ID.sub("", name)
            kinds = [
                f"{stem}_{end}" for end in ("type", "class", "model", "table", "content_type_id")
            ]
            kinds.append(f"{stem.removesuffix('object')}content_type_id")
            kind = next((by_words[k] for k in kinds if k in by_words), None)
            if kind and stem != name and column not in declared:
                yield column, kind

    def _polymorphic(self, each: Examined, column: str, kind: str) -> Iterator[Pointer]:
        for value, target in self._types(each, kind).items():
            where = compose("{}::text = %(kind)s", identifier(kind))
            if target and (
                evidence := self._compared(each, column, target, where, kind=str(value))
            ):
                text = f"{kind} names {target}, and {evidence}"
                yield Pointer(
                    each.label,
                    (column,),
                    target,
                    self._keys[target],
                    text,
                    True,
                    when={kind: value},
                )

    def _types(self, each: Examined, kind: str) -> dict[str | int, str | None]:
        """The table that each stands for. Django keeps their names in a table of its own."""
        query = SQL.distinct.format(column=identifier(kind), table=each.table.sql)
        used = self._tx.column(query)
        key = next(
            (k for k in self._foreign if (k.table.label, k.columns) == (each.label, [kind])), None
        )
        registry = self._tables[key.target.label] if key else None
        if not (
            registry
            and registry.sample is not None
            and {"app_label", "model"} <= {*registry.columns}
        ):
            return {name: self._of_class(name, each) for name in used if _CLASS.fullmatch(name)}
        rows = self._tx.tuples(SQL.content_types.format(table=registry.table.sql))
        named = {number: self._called(name, each) for number, name in rows}
        # An empty log will name people one day.
        later = self._logins if words.LOG.search(singular(each.table.name)) else ()
        return {k: label for k, label in named.items() if str(k) in used or label in later}

    def _of_class(self, name: str, near: Examined) -> str | None:
        last = singular(re.split(r"::|\\|\.", name)[-1])
        is_person = words.USER.search(last) and len(self._logins) == 1
        found = self._called(singular(name), near) or self._called(last, near)
        return found or (next(iter(self._logins)) if is_person else None)

    def _of_history(self, each: Examined, free: list[str]) -> list[Pointer]:
        """Such a table has most columns of the table that it is named after, with its key."""
        name = singular(each.table.name)
        for other in self._tables.values() if words.HISTORY.search(name) else ():
            key, stem = self._keys[other.label], singular(other.table.name).rpartition("_")[2]
            share = len({*other.columns} & {*each.columns}) / max(len(other.columns), 1)
            is_copy = other is not each and stem in name and share >= 0.7 and len(key) == 1
            if is_copy and key[0] in free and key != self._keys[each.label]:
                evidence = f"it has {share:.0%} of the columns of {other.label}"
                return [Pointer(each.label, key, other.label, key, evidence, True, is_history=True)]
        return []

    def _by_name(self, each: Examined, column: catalog.Column) -> Pointer | None:
        name = words_of(column.name)
        stem, is_own_key = _ID.sub("", name), (column.name,) == self._keys[each.label]
        says_id = stem != name or name == "uid"
        parts = stem.split("_")
        endings = [parts[n:] for n in range(len(parts))] + [parts[:-1]] * (
            parts[-1] in ("from", "to")
        )
        named = (self._called(singular("_".join(ending)), each) for ending in endings)
        # Where all columns have the table's prefix, a key often goes without `_id`.
        prefixed = sum(words_of(other).startswith(f"{parts[0]}_") for other in each.columns)
        is_bare = column.category == "N" and prefixed > len(each.columns) * 0.7
        targets = [*filter(None, named)][:1] if says_id or is_bare else []
        if any(role.search(stem) for role in _ROLES) and (
            says_id or words.USER.search(stem) or stem.endswith("_by")
        ):
            targets += self._logins
        for target in () if is_own_key and each.label in targets[:1] else targets:
            is_vague = (
                target in self._logins
                and re.search("(^|_)(to|target)(_|$)", stem)
                and not words.REFERS.search(stem)
            )
            if evidence := self._compared(
                each, column.name, target, trusts_name=says_id and not is_vague
            ):
                text = f"its name fits {target}, and {evidence}"
                return Pointer(
                    each.label, (column.name,), target, self._keys[target], text, column.not_null
                )
        return None

    def _by_values_alone(self, each: Examined, column: catalog.Column) -> Iterator[Pointer]:
        """A random key is in no other column by chance."""
        for target in (
            self._logins if any(map(looks_like_credential, each.values(column.name))) else ()
        ):
            key = self._keys[target]
            is_text = len(key) == 1 and self._tables[target].columns[key[0]].category == "S"
            if is_text and (found := self._count(each, column.name, target, compose("true"))[1]):
                evidence = f"{found} of its sampled values are keys of {target}"
                yield Pointer(each.label, (column.name,), target, key, evidence, True)

    def _called(self, name: str, near: Examined) -> str | None:
        """A table's name may begin with that of its part of the application."""

        def rank(each: Examined) -> tuple[bool, ...]:
            own, start = singular(each.table.name), words_of(near.table.name).partition("_")[0]
            return own == name, each.label in self._logins, own.startswith(start)

        fitting = [
            each
            for each in self._tables.values()
            if f"_{singular(each.table.name)}".endswith(f"_{name}")
            or [f"{name}_id"]
            == [words_of(k) for k in self._keys[each.label] if each.label in self._logins]
        ]
        return max(fitting, key=rank).label if fitting else None

    def _compared(
        self,
        each: Examined,
        column: str,
        target: str,
        where: Query | None = None,
        *,
        trusts_name: bool = True,
        **parameters: str,
    ) -> str | None:
        """What the values say, unless they speak against it."""
        key, other = self._keys[target], self._tables[target]
        if len(key) != 1 or other.sample is None:
            return None
        own, its = each.columns[column], other.columns[key[0]]
        if own.category != its.category and own.category != "S":
            return None
        tried, found = self._count(each, column, target, where or compose("true"), **parameters)
        if not tried:
            is_sure = trusts_name and (where or own.category == its.category)
            return "it has no values to compare" if is_sure else None
        # Text that is no such key would be refused as one.
        least = 1 if own.category != its.category and not where else _LEAST_SHARE_FOUND
        is_shown = found >= tried * least or (where and found)
        return f"{found} of {tried} sampled values occur there" if is_shown else None

    def _count(
        self, each: Examined, column: str, target: str, where: Query, **parameters: str
    ) -> tuple[int, int]:
        other, key = self._tables[target], self._keys[target][0]
        is_alike = each.columns[column].category == other.columns[key].category
        is_alike &= (
            each.columns[column].category != "U"
            or each.columns[column].base_type == other.columns[key].base_type
        )
        own, its = Key.of(column), Key.of(key)
        query = SQL.occurring.format(
            value=own.parts[0] if is_alike else own.text,
            table=each.table.sql,
            where=where,
            key=its.parts[0] if is_alike else its.text,
            target=other.table.sql,
        )
        tried, found = self._tx.tuples(query, **parameters)[0]
        return tried, found


def _may_be_a_key(column: catalog.Column) -> bool:
    return column.category == "S" or column.base_type in ("smallint", "integer", "bigint", "uuid")
