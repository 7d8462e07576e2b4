"""The overview's charts, as series of the audit trail's actions."""

from dataclasses import dataclass

from orchestration.health.overview import Activity

# By chart and series: a colour of console.css, and the actions that it adds up.
_CHARTS = {
    "Deliveries": {
        "Went through": ("good", "delivered restarted message_sent"),
        "Failed attempts": ("warn", "failed path_failed probe_failed restart_failed"),
        "Dead letters": ("bad", "dead_lettered"),
    },
    "Retention and erasure": {
        "Scrubbed or deleted": ("accent", "pseudonymized purged scrubbed deleted"),
        "Otherwise changed": ("quiet", "warned expired archived updated"),
        "Erased on request": ("warn", "erased erased_along"),
    },
}


@dataclass(frozen=True)
class Series:
    label: str
    colour: str
    values: list[int]


@dataclass(frozen=True)
class Chart:
    title: str
    days: list[str]
    series: list[Series]


def charts_of(activity: Activity) -> list[Chart]:
    days = [f"{day.day} {day:%b}" for day in activity.days]

    def totals(actions: str) -> list[int]:
        rows = [activity.rows_by_action.get(each, [0] * len(days)) for each in actions.split()]
        return [sum(of_day) for of_day in zip(*rows, strict=True)]

    return [
        Chart(
            title, days, [Series(name, colour, totals(of)) for name, (colour, of) in lines.items()]
        )
        for title, lines in _CHARTS.items()
    ]
