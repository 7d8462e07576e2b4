"""Reading events, in the order of their numbers."""

from orchestration.audit.events import StoredEvent, events_after, newest_number
from orchestration.core.operations import Operations, needs


class Events(Operations):
    @needs("viewer")
    def newest_number(self) -> int:
        """The number after which only events from now on will follow."""
        return newest_number(self._session.database)

    @needs("privacy_officer", records_view=True)
    def after(self, number: int, limit: int) -> list[StoredEvent]:
        return events_after(self._session.database, number, limit)
