"""What the built-in rules take from `[tables.NAME]` and `[jobs.NAME]`."""

from orchestration.data_map.changes import Change
from orchestration.database import Table
from orchestration.settings import Settings


def stamping(settings: Settings, job: str, table: str, **stamps: str) -> Change:
    return Change(Table.reference(settings, table), stamps=stamps, set=settings.job(job).set)


def terms_of(settings: Settings, job: str, table: str) -> dict[str, object]:
    mapping = getattr(settings.tables, table).model_dump(mode="json", exclude_defaults=True)
    terms = {"mapping": mapping, "set": settings.job(job).set}
    return {name: value for name, value in terms.items() if value}
