"""The data map beside the rules: a record of what is kept, whose it is, and for how long."""

from orchestration.camel_case import CamelModel
from orchestration.data_map.data_map import DataMap
from orchestration.database import Transaction
from orchestration.presets import all_rules, map_entries
from orchestration.settings import Settings
from orchestration.settings.durations import format_duration


class TableOverview(CamelModel):
    table: str
    purpose: str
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
