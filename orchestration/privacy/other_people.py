"""Notices a row that lists two people's identifiers, such as a mail's sender and recipient."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from uuid import UUID

from orchestration.common.errors import UsageError
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.names import NameReader, Names
from orchestration.data_map.walk import Row, people_behind
from orchestration.database import Transaction
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.people import as_rows, find_matches
from orchestration.privacy.traces import Traces


class OtherPeople:
    def __init__(self, tx: Transaction, data_map: DataMap, traces: Traces) -> None:
        self._tx, self._map, self._traces = tx, data_map, traces
        self._reader = NameReader(traces.settings, data_map)
        self._known: dict[tuple[UUID, Identifier], bool] = {}
        self._further = defaultdict[UUID, set[str]](set)

    @property
    def are_possible(self) -> bool:
        """Whether a row has had several identifiers."""
        return bool(self._further)

    def listing(self, names: Names) -> Iterator[UUID]:
        """The requests with a row that has listed this other row's own identifier."""
        for request, further in self._further.items():
            values = names.values.get(self._traces.kind_of(request), [])
            is_theirs = request in self._traces.matcher.requests_of(*chain(*values))
            if values and not (is_theirs or further.isdisjoint(values[0])):
                yield request

    def are_named_in(self, request: UUID, names: Names) -> bool:
        """Whether a row has, beside the request's identifier, one that is another row's own."""
        kind, wanted = self._traces.kind_of(request), set[Identifier]()
        for value in names.as_stored.get(kind, ()):
            with suppress(UsageError):  # such as a pseudonym
                wanted.add(Identifier.parse(value, kind, self._traces.matcher.region))
        for each in wanted if len(wanted) > 1 else ():
            self._further[request] |= names.of_kind(kind)
            if (request, each) not in self._known:
                self._known[request, each] = self._is_anothers(request, each)
            if self._known[request, each]:
                return True
        return False

    def _is_anothers(self, request: UUID, identifier: Identifier) -> bool:
        matcher, kind = self._traces.matcher, identifier.kind
        if matcher.is_about(request, other := matcher.about(request, identifier)):
            return False
        theirs = matcher.for_others([other])
        for label, keys in as_rows(find_matches(self._tx, self._map, theirs)[other.id]).items():
            above = people_behind(self._tx, self._map, label, keys)
            for key, names in self._reader.read(self._tx, label, keys).items():
                is_own = theirs.requests_of(*names.foremost(kind))
                if is_own and not any(self._has(request, r) for r in {(label, key), *above[key]}):
                    return True
        return False

    def _has(self, request: UUID, row: Row) -> bool:
        names = self._reader.read(self._tx, row[0], [row[1]])[row[1]]
        identities = names.of_kind(self._traces.kind_of(request))
        return request in self._traces.matcher.requests_of(*identities)
