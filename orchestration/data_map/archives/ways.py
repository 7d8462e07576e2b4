"""The links that lead from a table up to people. A row's noted owners were found along them."""

import hashlib
import re
from collections.abc import Callable
from typing import Self

from pydantic import BaseModel

from orchestration.data_map.data_map import DataMap
from orchestration.data_map.links import Link
from orchestration.data_map.walk import links_above
from orchestration.database import Transaction, catalog
from orchestration.database.keys import Key

_QUOTED_NAME = re.compile(r'"((?:[^"]|"")+)"')


class Ways(BaseModel, frozen=True):
    """Two digests, because a rename changes the names, and restoring a dump the numbers."""

    by_name: str
    by_number: str

    @classmethod
    def of(cls, tx: Transaction, data_map: DataMap, label: str) -> Self:
        def named(label: str, key: Key) -> str:
            return f"{label} {key.text.as_string()}"

        def numbered(label: str, key: Key) -> str:
            table = data_map.entries[label].table
            numbers = {name: str(c.number) for name, c in catalog.columns(tx, table).items()}
            text = _QUOTED_NAME.sub(lambda m: numbers.get(m[1], m[0]), key.text.as_string())
            return f"{catalog.relation(tx, table).oid} {text}"

        links = links_above(data_map, label)
        return cls(by_name=_digest(links, named), by_number=_digest(links, numbered))

    def differ_from(self, other: Self) -> bool:
        return self.by_name != other.by_name and self.by_number != other.by_number


def _digest(links: list[Link], end: Callable[[str, Key], str]) -> str:
    texts = {f"{end(k.member, k.member_key)} -> {end(k.owner, k.owner_key)}" for k in links}
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:32]
