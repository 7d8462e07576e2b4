"""What a person must have decided before a real run. A dry run goes ahead, and names it."""

import json
from collections.abc import Iterator

from orchestration.common.wording import listed
from orchestration.database import Transaction, catalog
from orchestration.database.problems import Problem
from orchestration.retention.rule import Rule
from orchestration.settings import Settings


def open_decisions(tx: Transaction, settings: Settings, rule: Rule, rows: int) -> list[Problem]:
    """`rows` is the number of rows that the run would take."""
    return [*_unstated_meanings(tx, rule), *_missing_key(settings, rule, rows)]


def _unstated_meanings(tx: Transaction, rule: Rule) -> Iterator[Problem]:
    """In a table that is not the reference's, `stage = 2` may mean anything."""
    table = rule.table
    renamed = {name for name in rule.assumes.values() if table.sources[name] not in (name, None)}
    known = [
        *(source for name, source in table.sources.items() if name not in renamed),
        *table.unused,
    ]
    further = [name for name in catalog.columns(tx, table) if name not in known]
    further += [] if table.only else catalog.columns_of_heirs(tx, table)
    if rule.assumes and (further or renamed):
        lines = (f"meanings.{n} = {json.dumps(table.meaning_as_text(n))}" for n in rule.assumes)
        names = listed(further or sorted(renamed))
        yield Problem(
            f"{table.label} has columns that the reference table lacks ({names}), "
            f"so Upkeep does not assume when a row is {' or '.join(rule.assumes)}",
            f"say so in SQL in [{table.setting}]; the default would be {' and '.join(lines)}",
        )


def _missing_key(settings: Settings, rule: Rule, rows: int) -> Iterator[Problem]:
    if rule.writes_pseudonyms and not (settings.pseudonym_keys or settings.retention.plain_hash):
        yield Problem(
            f"{rule.job} writes pseudonyms, and there is no key for them",
            "set UPKEEP_PSEUDONYM_KEYS to the output of `openssl rand -hex 32`, or, if the "
            "application needs the plain sha256: form, set retention.plain_hash = true",
            "error" if rows else "warning",
        )
