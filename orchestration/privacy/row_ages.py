"""Tells the rows that an erasure was about from those of a person who has come back since."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta

from orchestration.audit.masking import spellings
from orchestration.data_map.data_map import DataMap
from orchestration.database import Queries, Transaction
from orchestration.privacy.fingerprints import Erasure, Matcher
from orchestration.privacy.people import Match, as_rows
from orchestration.privacy.receipts import Receipt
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
        is_known = (content and erasure.id in matcher.requests_of(content)) or any(
            (match.table, name) in waiting for name in spellings(settings, [match.key])
        )
        created = _if_telling(match.created, erasure.requested_at)
        if not is_known and created and created > erasure.requested_at:
            ages.new.append(match)
        elif match.table not in receipt.finished_tables:
            (ages.old if is_known or created else ages.undecided).append(match)
        elif not is_known and data_map.entries[match.table].on_erasure != "keep":
            ages.undecided.append(match)  # it has gained the identifier since the erasure
    return ages


def _if_telling(created: datetime | None, requested: datetime) -> datetime | None:
    """A placeholder tells nothing, and neither does a mere date near the request's day."""
    if created is None or created.year <= 1970:
        return None
    is_date = created.astimezone(UTC).time() == time()
    return None if is_date and abs(requested - created) < timedelta(days=2) else created
