"""Reads the times that rules count from as applications mean them."""

from orchestration.database import Queries, Query, Table
from orchestration.database.queries import literal
from orchestration.settings import Settings
from orchestration.settings.rule_options import RuleOptions

SQL = Queries(__file__)


def times_of(
    settings: Settings, options: RuleOptions, table: Table, *columns: str
) -> dict[str, Query]:
    """A date lasts to the end of its day, and a time that stands for "never" reads as NULL."""
    return {
        column: SQL.time_as_meant.format(
            time=table.read(column),
            spares_placeholders=literal(options.placeholder_times == "never"),
            zone=literal(settings.timezone),
        )
        for column in columns
    }
