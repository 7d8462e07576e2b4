"""After an erasure: looks for the identifier everywhere else, with no lock that others need."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from orchestration.audit import record
from orchestration.audit.masking import KeyMask, in_order, spellings
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.entries import Entry
from orchestration.data_map.executor import Executor
from orchestration.data_map.fields import Field
from orchestration.data_map.holds import register
from orchestration.data_map.holds.protection import HeldRowError, LostHoldError, Protection
from orchestration.data_map.key_masks import mask_of
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.data_map.walk import Rows
from orchestration.database import Table, Transaction, catalog
from orchestration.database.isolation import isolate_refusals
from orchestration.database.problems import has_error, table_problems
from orchestration.database.triggers import triggered_writes
from orchestration.privacy import archived, own_copies, receipts
from orchestration.privacy.erasing import Result
from orchestration.privacy.file_eraser import Outcome, Place
from orchestration.privacy.fingerprints import Erasure
from orchestration.privacy.mentions import scrub_mentions
from orchestration.privacy.receipts import ARCHIVED, Line, Receipt, Request
from orchestration.privacy.scope import Scope
from orchestration.privacy.search import Mention, mentions
from orchestration.privacy.traces import Traces
from orchestration.privacy.unmapped import ONLY_IN_A_RULE
from orchestration.settings.reference import REFERENCE

Places = dict[tuple[str, str], set[str]]  # keys, by table and column
_HOLD_NEEDS_IT = "the key of a hold that is in force"
_NOTES: dict[Outcome, str] = {
    "erased": "in the archive",
    "kept": "in the archive",
    "shared": "somebody else's too, and left as it is",
    "held": "waits for a legal hold",
    "undecided": "may be somebody else's, or newer than the request",
    "copy": "",
    "unknown column": "the table has no such column today, so it may be a personal one, renamed",
}


@dataclass
class Case:
    """One request, between the erasure of its rows and the end of the search."""

    erasure: Erasure
    receipt: Receipt
    result: Result
    newer: Rows  # which the person gave after the request, or may have
    blanked: Rows  # Upkeep's own copies
    unread: list[str]  # why some archived files could not lead to further live rows
    found: Places = field(default_factory=lambda: defaultdict(set))
    in_archives: dict[Place, set[str]] = field(default_factory=dict)

    def as_request(self, *, searched: bool) -> Request:
        return receipts.as_request(
            self.erasure, self.receipt, self.receipt.state(searched=searched)
        )


class StraySearch:
    def __init__(
        self,
        scope: Scope,
        data_map: DataMap,
        traces: Traces,
        cases: Sequence[Case],
        *,
        preview: bool,
    ) -> None:
        self._scope, self._map, self._traces, self._preview = scope, data_map, traces, preview
        self._cases = {case.erasure.id: case for case in cases}
        self._searched: dict[str, Table] = {}
        self.copies = 0
        self.not_reached: list[Mention] = []
        self.not_searched: list[str] = []

    def run(self, also: Sequence[str], progress: Callable[[str], None]) -> None:
        """`also` names tables that the erasure was seen to write to."""
        database = self._scope.database
        with database.transaction(read_only=True) as tx:
            self._searched = {table.label: table for table in self._tables(tx, also)}
        for table in self._searched.values():
            progress(table.label)
            with database.transaction(read_only=True, statement_timeout="0") as tx:
                if has_error(table_problems(tx, Table.named(table.schema, table.name))):
                    self.not_searched.append(table.label)
                    continue
                for request, mention in mentions(tx, table, self._traces.matcher):
                    if (case := self._cases.get(request)) and not self._is_accounted_for(
                        case, mention
                    ):
                        case.found[mention.table, mention.column].add(mention.key)
        # They come last, so that a row which is archived meanwhile is met in one place at least.
        self._go_through_archives(progress)
        for case in self._cases.values():
            with database.transaction() as tx, tx.savepoint(undo=self._preview):
                self._conclude(tx, case)

    def _tables(self, tx: Transaction, also: Sequence[str]) -> Iterator[Table]:
        """All that the settings name, where triggers copy from them, and Upkeep's own."""
        entries = self._map.entries.values()
        tables = [replace(entry.table, only=False) for entry in entries]
        tables += [Table.reference(self._scope.settings, name) for name in REFERENCE]
        for entry in self._map.of_people.values():
            command = "DELETE" if entry.on_erasure == "delete" else "UPDATE"
            tables += [write.table for write in triggered_writes(tx, entry.table, command)]
        tables += [table for table in catalog.all_tables(tx) if table.label in also]
        missing = [
            entry.table for entry in self._scope.entries if entry.label not in self._map.entries
        ]
        by_label = {
            t.label: t
            for t in reversed([*tables, *missing, *own_copies.COPIES.values(), *own_copies.RECORDS])
        }
        return (
            table for table in reversed(by_label.values()) if table.declared or table.exists(tx)
        )

    def _is_accounted_for(self, case: Case, mention: Mention) -> bool:
        """The receipt names it already, or it is no copy of what was to be erased."""
        entries = self._map.people_in(mention.table)
        is_blanked = mention.key in case.blanked.get(mention.table, ())
        return is_blanked or any(self._accounts_for(entry, case, mention) for entry in entries)

    def _accounts_for(self, entry: Entry, case: Case, mention: Mention) -> bool:
        label, key, result = entry.label, mention.key, case.result
        if key in case.newer.get(label, ()) or key in result.held.get(label, ()):
            return True
        if entry.on_erasure == "keep":
            return key in result.walk.rows.get(label, ()) or _was_kept(
                case.receipt, label, spellings(self._scope.settings, [key])
            )
        fields = map(Field.parse, [*entry.identifier_fields, *entry.personal])
        would_go = entry.on_erasure == "delete" or any(f.column == mention.column for f in fields)
        return self._preview and would_go and key in result.walk.rows.get(label, ())

    def _go_through_archives(self, progress: Callable[[str], None]) -> None:
        scope, cases = self._scope, self._cases
        due = [k for k, case in cases.items() if case.receipt.erased_at and not case.receipt.held]
        if due and archived.has_archives(scope):
            progress("the archives")
            found = archived.erase_in_archives(
                scope, self._map, self._traces, due, preview=self._preview
            )
            self.not_searched += found.not_searched
            for request, places in found.keys.items():
                cases[request].in_archives = places

    def _conclude(self, tx: Transaction, case: Case) -> None:
        tx.lock(register.LOCK, shared=True)
        protection, receipt = Protection(tx, self._scope.entries), case.receipt
        if not self._preview:  # someone may have accepted a copy during the search
            receipt.accepted = receipts.locked_receipt(tx, case.erasure.id).accepted
        receipt.not_reached = [line for line in receipt.not_reached if line.note == ONLY_IN_A_RULE]
        receipt.not_searched = list(dict.fromkeys([*self.not_searched, *case.unread]))
        for (label, column), keys in case.found.items():
            entry = self._entry(label)
            mask = self._mask(tx, label)
            if label == own_copies.HOLDS.label and column == "row_key":
                in_force = keys - own_copies.blank_ended_holds(tx, keys)
                receipt.held += (
                    [Line.of(mask, in_force, _HOLD_NEEDS_IT, column)] if in_force else []
                )
            elif any(case.newer.values()):  # the copy may be one of the person's new data
                self._leave(receipt, mask, column, keys)
            elif label in own_copies.COPIES:
                self._blank(tx, protection, receipt, mask, keys)
            elif left := self._scrub_if_declared(tx, protection, case, entry, column, keys):
                self._leave(receipt, mask, column, left)
        for place, keys in case.in_archives.items():
            self._add_archived(receipt, place, keys)
        if receipt.held and not any(case.result.held.values()):  # a check asks for this each night
            record(tx, self._scope.actor, "erasure_waits", details={"erasures": [case.erasure.id]})
        receipts.store_receipt(tx, case.erasure.id, receipt, searched=True)
        details = {
            "erasure": case.erasure.id,
            "state": receipt.state(searched=True),
            "copies_in": receipt.unaccepted,
        }
        record(tx, self._scope.actor, "erasure_searched", details=details)

    def _add_archived(self, receipt: Receipt, place: Place, keys: set[str]) -> None:
        table, note = place.table + ARCHIVED, _NOTES[place.outcome]
        if place.outcome in ("erased", "kept", "shared"):
            lines: list[Line] = getattr(receipt, place.outcome)
            name = table if place.outcome == "shared" else place.table
            if (line := Line.of_shown(name, keys, note, place.column)) not in lines:
                lines.append(line)
        elif place.outcome == "held":
            receipt.held.append(Line.of_shown(table, keys, note))
        elif place.column is None:
            receipt.undecided.append(Line.of_shown(table, keys, note))
        else:
            receipt.not_reached.append(Line.of_shown(table, keys, note, place.column))
            self.not_reached += [Mention(table, place.column, key) for key in in_order(keys)]

    def _blank(
        self,
        tx: Transaction,
        protection: Protection,
        receipt: Receipt,
        mask: KeyMask,
        ids: set[str],
    ) -> None:
        @cache
        def held_in(label: str) -> set[str]:
            known = self._map.entries.get(label)
            keys = protection.keys_in(tx, known.table) if known else ()
            return set(spellings(self._scope.settings, keys))

        held = own_copies.copies_of_held_rows(tx, mask.table, ids, held_in)
        if held and (line := Line.of(mask, held, "a copy of a held row")) not in receipt.held:
            receipt.held.append(line)
        count = own_copies.blank_copies(tx, self._scope.actor, {mask.table: ids - held})
        self.copies += count
        receipt.own_copies += count

    def _scrub_if_declared(
        self,
        tx: Transaction,
        protection: Protection,
        case: Case,
        entry: Entry,
        column: str,
        keys: set[str],
    ) -> set[str]:
        """Return the keys of the rows that still name the person."""
        if not (entry.setting and column in entry.setting.mentions) or entry.table.key_is_shared:
            return keys
        executor = Executor(tx, self._map, Pseudonyms(self._scope.settings), protection)
        scrub = partial(
            scrub_mentions, executor, self._traces.matcher, case.erasure.id, entry, column
        )
        try:
            protection.require_no_lost_hold(tx, [entry.table])
            errors = dict(isolate_refusals(tx, in_order(keys), scrub))
        except LostHoldError:
            errors = dict.fromkeys(keys, HeldRowError())
        held = {key for key, error in errors.items() if isinstance(error, HeldRowError)}
        mask = self._mask(tx, entry.label)
        if held:
            case.receipt.held.append(Line.of(mask, held, "waits for a legal hold", column))
        if done := keys - set(errors):
            line = Line.of(mask, done, "a text that named the person", column)
            case.receipt.erased.append(line)
            details = {"erasures": [case.erasure.id]}
            record(
                tx,
                self._scope.actor,
                "erased_along",
                table=mask,
                keys=in_order(done),
                details=details,
            )
        return set(errors) - held

    def _leave(self, receipt: Receipt, mask: KeyMask, column: str, keys: set[str]) -> None:
        self.not_reached += [Mention(mask.table, column, key) for key in mask.in_order(keys)]
        receipt.not_reached.append(Line.of(mask, keys, column=column))

    def _entry(self, label: str) -> Entry:
        table = self._searched.get(label) or Table.named("public", label)
        return self._map.entries.get(label) or Entry(table)

    def _mask(self, tx: Transaction, label: str) -> KeyMask:
        return mask_of(tx, self._scope.settings, self._entry(label).table)


def _was_kept(receipt: Receipt, label: str, names: list[str]) -> bool:
    """In an earlier pass. Past its first keys, a receipt vouches for the table as a whole."""
    return any(
        line.table == label and ({*names} & {*line.keys} or line.rows > len(line.keys))
        for line in receipt.kept
    )
