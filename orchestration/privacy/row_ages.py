"""Tells the rows that an erasure was about from those of a person who has come back since."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from uuid import UUID

from orchestration.audit.masking import spellings
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.erased import change_for
from orchestration.database import Queries, Transaction
from orchestration.database.queries import compose
from orchestration.privacy.fingerprints import Erasure, Matcher
from orchestration.privacy.people import Match, as_rows, rows_like
from orchestration.privacy.receipts import Receipt
from orchestration.privacy.register import find_request
from orchestration.settings import Settings

SQL = Queries(__file__)


@dataclass
class Ages:
    old: list[Match] = field(default_factory=list)
    new: list[Match] = field(default_factory=list)
    undecided: list[Match] = field(default_factory=list)


def content_names(
    tx: Transaction, data_map: DataMap, matches: Sequence[Match]
) -> dict[tuple[str, str], str]:
    """By table and key, a name for the row as it is now. A restore may give its key to another."""
    names = {}
    for label, keys in as_rows(matches).items():
        table = data_map.entries[label].table
        key = table.row_key
        query = SQL.row_digests.format(key=key.text, table=table.sql, chosen=key.matches())
        for row_key, digest in tx.tuples(query, **key.parameters(keys)):
            names[label, row_key] = f"content:{digest}"
    return names


def key_name(label: str, key: str) -> str:
    return f"matched:{label} {key}"


def rows_with_known_keys(
    tx: Transaction, data_map: DataMap, matcher: Matcher
) -> Iterator[tuple[UUID, Match]]:
    """Unerased rows under the keys that once had the identifier, which may have changed since."""
    finished = {e.id: find_request(tx, e.id.hex).receipt.finished_tables for e in matcher.erasures}
    for entry in (entry for entry in data_map.of_people.values() if entry.is_person):
        change = change_for(tx, entry)
        if not change or all(entry.label in tables for tables in finished.values()):
            continue
        query = rows_like(entry, compose("''"))
        found = [
            (request, Match(entry.label, key, False, created, has_identifier=False))
            for key, _, created in tx.tuples_one_by_one(query, pattern="")
            for request in matcher.requests_of(key_name(entry.label, key))
            if entry.label not in finished[request]
        ]
        yield from (each for each in found if not change.is_done(tx, [each[1].key]))


def sort_by_age(
    tx: Transaction,
    settings: Settings,
    data_map: DataMap,
    matcher: Matcher,
    erasure: Erasure,
    receipt: Receipt,
    matches: Sequence[Match],
) -> Ages:
    """Only a stated time of creation, the receipt, or the row's very content is evidence."""
    ages, contents = Ages(), content_names(tx, data_map, matches)
    waiting = {(line.table, key) for line in (*receipt.held, *receipt.refused) for key in line.keys}
    for match in matches:
        content = contents.get((match.table, match.key))
        has_waited = any(
            (match.table, name) in waiting for name in spellings(settings, [match.key])
        )
        is_known = (content and erasure.id in matcher.requests_of(content)) or (
            has_waited and match.has_identifier
        )
        created = _if_telling(match.created, erasure.requested_at)
        if not is_known and created and created > erasure.requested_at:
            ages.new += [match] if match.has_identifier else []
        elif not (is_known or match.has_identifier):
            ages.undecided.append(match)
        elif match.table not in receipt.finished_tables:
            (ages.old if is_known or created else ages.undecided).append(match)
        elif data_map.entries[match.table].on_erasure != "keep":
            ages.undecided.append(match)  # it has gained the identifier since the erasure
    return ages


def _if_telling(created: datetime | None, requested: datetime) -> datetime | None:
    """A placeholder tells nothing, and neither does a mere date near the request's day."""
    if created is None or created.year <= 1970:
        return None
    is_date = created.astimezone(UTC).time() == time()
    return None if is_date and abs(requested - created) < timedelta(days=2) else created
