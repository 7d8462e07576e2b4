"""The data map beside the rules: a record of what is kept, whose it is, and for how long."""

import re
from collections import defaultdict

from orchestration.common.camel_case import CamelModel
from orchestration.data_map.data_map import DataMap
from orchestration.database import Transaction
from orchestration.presets import all_rules, map_entries
from orchestration.privacy.reply.letters import Periods, StoragePeriod
from orchestration.retention.rule import Rule
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration


class TableOverview(CamelModel):
    table: str
    purpose: str
    source: str
    storage: str
    identifiers: dict[str, tuple[str, ...]]
    personal: list[str]
    belongs_to: list[str]
    refers_to: list[str]
    unstated_keys: list[str]
    on_erasure: str  # scrub, delete, keep, or "not reached"
    keep_reason: str | None
    periods: dict[str, str]  # by the rules that remove its data

    @property
    def is_personal(self) -> bool:
        return bool(self.personal or self.identifiers or self.belongs_to)


def overview(tx: Transaction, settings: Settings) -> list[TableOverview]:
    data_map = DataMap.load(tx, map_entries(settings))
    references = [edge for edge in data_map.edges if edge.meaning == "refers_to"]
    removing = [
        (
            change.table.label,
            job,
            format_duration(rule.period) + " (not live)" * (not settings.is_live(job)),
        )
        for job, rule in all_rules(settings).items()
        for change in rule.changes
        if settings.job(job).enabled and (change.deletes or change.personal)
    ]
    return [
        TableOverview(
            table=label,
            purpose=entry.setting.purpose if entry.setting else "",
            source=entry.setting.source if entry.setting else "",
            storage=entry.setting.storage if entry.setting else "",
            identifiers=dict(entry.identifiers),
            personal=list(entry.personal),
            belongs_to=sorted({link.owner for link in data_map.links if link.member == label}),
            refers_to=sorted({link.owner for link in references if link.member == label}),
            unstated_keys=sorted(
                {", ".join(k.columns) for k in data_map.unstated if k.member == label}
                | {*entry.in_question}
            ),
            on_erasure=entry.on_erasure if label in data_map.of_people else "not reached",
            keep_reason=entry.keep_reason,
            periods={job: period for table, job, period in removing if table == entry.table.label},
        )
        for label, entry in data_map.entries.items()
    ]


def storage_periods(settings: Settings) -> Periods:
    """A rule that is not live removes nothing, so a person is not told that it does."""
    periods = defaultdict[str, list[StoragePeriod]](list)
    for job, rule in all_rules(settings).items():
        if not (settings.job(job).enabled and settings.is_live(job)):
            continue
        amount, unit = re.findall(r"[\d.]+|[a-z]+", format_duration(rule.period))
        own, column = settings.rules.get(job), _counts_from(settings, rule)
        for change in (each for each in rule.changes if each.deletes or each.personal):
            periods[change.table.label].append(
                StoragePeriod(
                    round(float(amount)),
                    unit,
                    after=column and f"{rule.table.label}.{column}",
                    deletes=change.deletes,
                    is_archived=bool(rule.options.archive),
                    # The built-in rules each take rows in one state.
                    is_partial=rule.options.filter != "true" or not own,
                )
            )
    return periods


def _counts_from(settings: Settings, rule: Rule) -> str | None:
    if own := settings.rules.get(rule.job):
        return own.counts_from if isinstance(own.counts_from, str) else None
    return rule.table.column_name(rule.clock.as_string().removeprefix("item."))
