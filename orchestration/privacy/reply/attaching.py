"""Reads binary values, large objects and named files into an access file, a part at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from urllib.parse import quote

import filetype
import psycopg

from orchestration.data_map.entries import MapEntry
from orchestration.data_map.files.folder import folders_of
from orchestration.database import Queries, Query, Transaction
from orchestration.database.queries import identifier, literal
from orchestration.privacy.receipts import FILES, MISSING, OUTSIDE, Line
from orchestration.privacy.reply.contents import CHUNK, Attachments
from orchestration.privacy.verdict import large_objects

SQL = Queries(__file__)
_LONGEST_IN_A_CELL = 64  # bytes; such as a hash or an id
_DIGEST = 20  # characters


def text_or_digest(column: str) -> Query:
    """For a binary column. PostgreSQL's own text of one begins with a backslash."""
    return SQL.text_or_digest.format(
        value=identifier(column), longest=literal(_LONGEST_IN_A_CELL), digest=literal(_DIGEST)
    )


class Attacher:
    def __init__(self, attachments: Attachments) -> None:
        self._attachments = attachments
        self._paths: dict[str, str] = {}  # by digest
        self._counts = defaultdict[tuple[bool, str, str | None, str], set[str]](set)

    def lines(self, *, attached: bool) -> list[Line]:
        return [
            Line(table=table, column=column, rows=len(names), note=note)
            for (is_attached, table, column, note), names in self._counts.items()
            if is_attached == attached
        ]

    def binary_values(
        self, tx: Transaction, entry: MapEntry, column: str, keys: Collection[str]
    ) -> None:
        key = entry.table.row_key
        query = SQL.binary_parts.format(
            value=identifier(column),
            digest=text_or_digest(column),
            table=entry.table.sql,
            chosen=key.matches(),
        )
        limits = {"longest": _LONGEST_IN_A_CELL, "chunk": CHUNK}
        for digest, head, length, offset, chunk in tx.tuples_one_by_one(
            query, **key.parameters(keys), **limits
        ):
            self._attachments.reserve(path := self._path(digest, head), length)
            self._attachments.fill(path, offset, chunk)

    def path_of(self, text: str | None) -> str | None:
        """For what `text_or_digest` gave."""
        return self._paths.get(text or "", text)

    def archived_value(self, text: str | None) -> str | None:
        if not (text and text.startswith("\\x") and len(text) > 2 + 2 * _LONGEST_IN_A_CELL):
            return text
        content = bytes.fromhex(text[2:])
        path = self._path(hashlib.sha256(content).hexdigest()[:_DIGEST], content)
        self._attachments.add(path, [content])
        return path

    def large_objects(self, tx: Transaction, oids: Collection[int]) -> None:
        for oid in large_objects.existing(tx, oids):
            try:
                with tx.savepoint():
                    self._attachments.add(f"files/{oid}", _chunks_of(tx, oid))
                self._counts[True, large_objects.TABLE, None, "in the folder files"].add(str(oid))
            except psycopg.errors.InsufficientPrivilege:
                self._counts[False, large_objects.TABLE, None, "may not be read"].add(str(oid))

    def named_files(self, entry: MapEntry, field: str, values: Collection[str]) -> None:
        """A folder that does not answer fails the request, rather than seem empty."""
        folder = folders_of(entry)[field]
        for value in values:
            name = folder.file_named(value)
            kind = folder.store.kind_of(name) if name else "none"
            if name and kind == "file":
                parts = (
                    quote(entry.label, safe=" ()"),
                    quote(field, safe=" "),
                    name.replace("\\", "%5C"),
                )
                self._attachments.add("/".join(("files", *parts)), folder.store.chunks(name))
            note = {"file": "in the folder files", None: MISSING}.get(kind, OUTSIDE)
            self._counts[kind == "file", entry.label, field + FILES, note].add(value)

    def _path(self, digest: str, head: bytes) -> str:
        if digest not in self._paths:
            self._paths[digest] = f"files/{digest}.{filetype.guess_extension(head) or 'bin'}"
        return self._paths[digest]


def _chunks_of(tx: Transaction, oid: int) -> Iterator[bytes]:
    offset = 0
    while chunk := tx.value(SQL.large_object_part, oid=oid, offset=offset, chunk=CHUNK):
        offset += len(chunk)
        yield chunk
