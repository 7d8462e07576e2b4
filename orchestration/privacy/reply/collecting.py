"""Reads a person's rows, live and archived, into the contents of an access file."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from orchestration.audit.masking import KeyMask
from orchestration.data_map.archives.files import KEY, ArchivedRow, own_columns
from orchestration.data_map.archives.layouts import ArchivedTable
from orchestration.data_map.archives.values import archived_values
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.field_values import values_in_text
from orchestration.data_map.fields import Field
from orchestration.data_map.key_masks import mask_of
from orchestration.database import Transaction, catalog
from orchestration.database.queries import compose, identifier, join
from orchestration.privacy.receipts import ARCHIVED
from orchestration.privacy.reply.attaching import Attacher, text_or_digest
from orchestration.privacy.reply.contents import Contents, RowSpool, ShownRow
from orchestration.privacy.reply.secrets import SecretFinder
from orchestration.privacy.reply.shown import Shown
from orchestration.privacy.reply.withholding import Withholding
from orchestration.settings import Settings


class Collector:
    def __init__(self, settings: Settings, contents: Contents, withholding: Withholding) -> None:
        self._settings, self.contents, self.withholding = settings, contents, withholding
        self.attacher = Attacher(contents.attachments)
        self._named = defaultdict[tuple[str, str], set[str]](set)  # files, by section and field

    def add_live(
        self, tx: Transaction, data_map: DataMap, entry: MapEntry, keys: Collection[str]
    ) -> set[str]:
        """Return the keys of the rows that are not withheld."""
        mask, columns = mask_of(tx, self._settings, entry.table), catalog.columns(tx, entry.table)
        self.contents.note(entry)
        keys = {k for k in keys if not self.withholding.takes(entry, entry.label, k, mask.shown(k))}
        if not keys:
            return keys
        rows, stated = self.contents.spool(), [*map(Field.parse, entry.secret)]
        likely = _read(tx, data_map, entry, keys, rows)
        guessed = [part for part in likely if not {part, Field(part.column)} & {*stated}]
        people = data_map.people_in(entry.table.label)
        shown = Shown.of(entry, people, [*columns], [*stated, *guessed])
        section = self.contents.section(entry, entry.label)
        section.left_out = [
            p.name for p in (*stated, *guessed) if not entry.person or p in shown.wanted
        ]
        section.guessed = [part.name for part in guessed if part.name in section.left_out]
        visible = {part.column: columns[part.column] for part in shown.fields}
        binary = [name for name, column in visible.items() if column.base_type == "bytea"]
        for name in binary:
            self.attacher.binary_values(tx, entry, name, keys)
        oids = set[int]()
        for key, row, as_json in rows:
            row |= {name: self.attacher.path_of(row[name]) for name in binary}
            as_json |= {name: json.dumps(row[name]) for name in binary}
            section.add(ShownRow(mask.shown(key), shown.cells(row), shown.json_row(row, as_json)))
            oids |= {
                int(row[n]) for n, column in visible.items() if column.names_large_object and row[n]
            }
            for name in entry.files:
                if (column := visible.get(Field.parse(name).column)) and name not in entry.secret:
                    self._named[entry.label, name] |= {
                        *values_in_text(entry, name, column, row[column.name])
                    }
        self.attacher.large_objects(tx, oids)
        return keys

    def add_archived(self, table: ArchivedTable, row: ArchivedRow, mask: KeyMask) -> None:
        """Under today's names. Here a JSON column with a secret part is left out whole."""
        entry, title, key = table.entry, table.label + ARCHIVED, str(row[KEY])
        self.contents.note(entry)
        if self.withholding.takes(entry, title, key, mask.shown(key)):
            return
        names = {n: table.columns[n].name if n in table.columns else n for n in own_columns(row)}
        secret = _archived_secrets(table, row)
        shown = Shown.of(entry, table.people, [name for name in names if name not in secret], [])
        binary = (
            p.column
            for p in shown.fields
            if p.column in table.columns and table.columns[p.column].base_type == "bytea"
        )
        found = shown.cells(
            row | {name: self.attacher.archived_value(row[name]) for name in binary}
        )
        cells = {
            replace(part, column=names[part.column]).name: found[part.name] for part in shown.fields
        }
        section = self.contents.section(entry, title)
        section.add(ShownRow(mask.shown(key), cells, json.dumps(cells)))
        section.left_out = sorted(
            {*section.left_out, *(names[n] for n in secret if not entry.person)}
        )
        for name in entry.files:
            if table.name_in_file(Field.parse(name).column) not in secret:
                self._named[title, name] |= {*archived_values(table, name, [row])}

    def add_named_files(self) -> None:
        for (title, name), values in self._named.items():
            self.attacher.named_files(self.contents.sections[title].entry, name, sorted(values))


def _read(
    tx: Transaction, data_map: DataMap, entry: MapEntry, keys: Collection[str], rows: RowSpool
) -> list[Field]:
    """Return the likely secrets. One row may show that a whole column is, so all are read first."""
    table, columns = entry.table, catalog.columns(tx, entry.table)
    texts = [
        text_or_digest(n) if c.base_type == "bytea" else Field(n).text for n, c in columns.items()
    ]
    documents = [
        compose("NULL" if c.base_type == "bytea" else "to_json({})::text", Field(n).value)
        for n, c in columns.items()
    ]
    query = compose(
        "SELECT {}, {} FROM {} upkeep_row WHERE {} ORDER BY {}",
        *(table.row_key.text, join(", ", [*texts, *documents]), table.sql, table.row_key.matches()),
        join(", ", (compose("upkeep_row.{}", identifier(name)) for name in table.key_columns)),
    )
    finder = SecretFinder(entry, columns, data_map.pointing_columns(entry.label))
    for key, *cells in tx.tuples_one_by_one(query, **table.row_key.parameters(keys)):
        row = dict(zip(columns, cells, strict=False))
        finder.look_at(row)
        rows.add((key, row, dict(zip(columns, cells[len(columns) :], strict=True))))
    return finder.found


def _archived_secrets(table: ArchivedTable, row: ArchivedRow) -> set[str]:
    entry, marked = table.entry, {Field.parse(name).column for name in table.secret}
    if entry.setting and not all(
        table.name_in_file(Field.parse(n).column) for n in entry.setting.secret
    ):
        marked |= {*table.unknown}  # an unknown column may be the secret one, under its old name
    columns = {name: table.columns.get(name) for name in own_columns(row)}
    finder = SecretFinder(entry, columns, entry.classed - {*entry.set})
    finder.look_at(row)
    return {*columns} & marked | {part.column for part in finder.found}
