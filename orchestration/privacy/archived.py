"""A person's rows in the archives that rules have written."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from orchestration.archives.files import KEY, PEOPLE, ArchivedRow, ArchiveFile, ArchiveFolder
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.fields import Field
from orchestration.data_map.pseudonyms import ERASED
from orchestration.data_map.walk import row_name
from orchestration.database import Queries
from orchestration.privacy.fingerprints import Matcher
from orchestration.privacy.identifiers import identity_of
from orchestration.privacy.receipts import list_erasures, list_requests
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import Mention, requests_named_in, search_patterns
from orchestration.settings.tables import Constant

SQL = Queries(__file__)
# Erasures rewrite files, so they take turns; a restore must not read a file meanwhile.
LOCK = "archives"


@dataclass(frozen=True)
class Archives:
    folders: Sequence[ArchiveFolder]
    data_map: DataMap
    matcher: Matcher

    def learn_people(self) -> dict[UUID, list[str]]:
        """Rows with an identifier lead to others. Return the fingerprints of their keys."""
        learnt: dict[UUID, list[str]] = {}
        for folder, file, entry in self._files():
            for row in folder.read(file.path) if entry.identifiers else ():
                named = self._named_in(entry, row)
                for erasure in (each for each in self.matcher.erasures if each.id in named):
                    more = self.matcher.learn(erasure, [row_name(entry.label, str(row[KEY]))])
                    learnt.setdefault(erasure.id, []).extend(more)
        return learnt

    def rows_of(self, request: UUID) -> Iterator[tuple[Entry, ArchivedRow]]:
        for folder, file, entry in self._files():
            yield from ((entry, r) for r in folder.read(file.path) if request in self._owners(r))

    def erase(
        self, until: Mapping[UUID, datetime], *, preview: bool
    ) -> Iterator[tuple[UUID, str, Mention]]:
        """Say of each row found whether it was `erased`, `kept` or `not_reached`.

        A file that is newer than a request's time in `until` holds data that came afterwards.
        """
        pattern = re.compile(
            "|".join(search_patterns(self.matcher)) or "(?!)", re.IGNORECASE | re.DOTALL
        )
        for folder, file, entry in self._files():
            requests = {request for request, time in until.items() if file.written_at <= time}
            rows, left = folder.read(file.path) if requests else [], []
            for row in rows:
                key, owners = str(row[KEY]), self._owners(row) & requests
                new = _erased(entry, row) if owners else row
                if owners and (new != row or entry.on_erasure == "keep"):
                    verdict = "kept" if entry.on_erasure == "keep" else "erased"
                    yield from ((each, verdict, Mention(entry.label, "", key)) for each in owners)
                if new is None:
                    continue
                left.append(new)
                excused = owners if entry.on_erasure == "keep" else set()
                for column, text in new.items():
                    if text and column not in (KEY, PEOPLE) and pattern.search(text):
                        for each in requests_named_in(text, self.matcher) & requests - excused:
                            yield each, "not_reached", Mention(entry.label, column, key)
            if left != rows and not preview:
                folder.write(file.path, left)

    def _files(self) -> Iterator[tuple[ArchiveFolder, ArchiveFile, Entry]]:
        for folder in self.folders:
            for file in folder.files():
                yield folder, file, self.data_map.entries.get(file.table.label, Entry(file.table))

    def _named_in(self, entry: Entry, row: ArchivedRow) -> set[UUID]:
        return {
            request
            for kind in self.matcher.kinds
            for name in entry.identifiers.get(kind, ())
            if (value := _value(row, Field.parse(name)))
            for request in self.matcher.requests_of(identity_of(value, kind, self.matcher.region))
        }

    def _owners(self, row: ArchivedRow) -> set[UUID]:
        """The requests whose person this row belonged to, and to nobody else."""
        each = [self.matcher.requests_of(name) for name in json.loads(row[PEOPLE] or "[]")]
        return set.intersection(*each) if each else set()


def _erased(entry: Entry, row: ArchivedRow) -> ArchivedRow | None:
    if entry.on_erasure != "scrub":
        return row if entry.on_erasure == "keep" else None
    new = dict(row)
    for name, how in {
        **dict.fromkeys(entry.identifier_fields, "pseudonym"),
        **entry.personal,
    }.items():
        part, value = Field.parse(name), how.constant if isinstance(how, Constant) else None
        if part.path and _value(new, part) is not None:
            whole = json.loads(str(new[part.column]), parse_float=str)
            parent = _at(whole, part.path[:-1])
            parent[int(part.path[-1]) if isinstance(parent, list) else part.path[-1]] = value
            new[part.column] = json.dumps(whole)
        elif not part.path and new.get(name) is not None:
            # The column may be NOT NULL, and the row must stay fit to be restored.
            new[name] = (
                f"{ERASED}{row[KEY]}" if how == "pseudonym" and name in entry.personal else value
            )
    return new


def _value(row: ArchivedRow, part: Field) -> str | None:
    text = row.get(part.column)
    found = _at(json.loads(text), part.path) if text and part.path else text
    return None if found is None else str(found)


def _at(value: Any, path: Sequence[str]) -> Any:
    try:
        for step in path:
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (LookupError, TypeError, ValueError):
        return None
    return value


def erase_in_archives(
    scope: Scope,
    data_map: DataMap,
    matcher: Matcher,
    until: Mapping[UUID, datetime],
    *,
    preview: bool,
) -> list[tuple[UUID, str, Mention]]:
    archives = Archives(scope.archives, data_map, matcher)
    patient = {"lock_timeout": "0", "idle_in_transaction_session_timeout": "0"}
    # Committed first: once a row's identifier is gone, nothing else leads to its other rows.
    with scope.database.transaction(read_only=False, **patient) as tx, tx.savepoint(undo=preview):
        tx.lock(LOCK)
        for request, fingerprints in archives.learn_people().items():
            tx.run(SQL.add_fingerprints, id=request, more=fingerprints)
    with scope.database.transaction(read_only=True, **patient) as tx:
        tx.lock(LOCK)
        return list(archives.erase(until, preview=preview))


def apply_all_erasures(scope: Scope) -> None:
    """Before a restore. An erasure may have missed a file, or the file may be from a backup."""
    with scope.database.transaction(read_only=True) as tx:
        data_map, now = DataMap.load(tx, scope.entries), tx.now()
        erasures, requests = list_erasures(tx, completed_too=True), list_requests(tx)
    until = {
        each.id: each.receipt.erased_at or each.completed_at or now
        for each in requests
        if each.type == "erasure" and not each.receipt.held
    }
    if until:
        erase_in_archives(scope, data_map, Matcher(scope.settings, erasures), until, preview=False)
