"""Looking around: the lists, summaries and previews that the console shows."""

from collections.abc import Sequence
from datetime import timedelta

from orchestration.audit import trail
from orchestration.common.errors import UsageError
from orchestration.core.dead_letters import MOST_AT_ONCE
from orchestration.core.free_text import without_reason_for_pause
from orchestration.core.privacy import Privacy
from orchestration.core.session import Operations
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.key_masks import mask_of
from orchestration.delivery import listing, payloads
from orchestration.delivery.dead_letters.entries import Entry, Kind
from orchestration.delivery.fates import Fate, fates_of
from orchestration.delivery.listing import Item, Listing, Restart, Search
from orchestration.health import overview
from orchestration.outbox.alerts import UnsentAlert, unsent_alerts
from orchestration.presets import map_entries


class Deliveries(Operations):
    """Dispatches, orders and messages alike."""

    def dead(self, search: Search, page: int = 1) -> Listing:
        with self._session.reading() as tx:
            return listing.list_dead(tx, search, page)

    def dead_entries(self, search: Search) -> list[Entry]:
        """All that match, for `dead_letters.resolve`."""
        with self._session.reading() as tx:
            entries = listing.dead_entries(tx, search, MOST_AT_ONCE + 1)
        if len(entries) > MOST_AT_ONCE:
            raise UsageError(f"more than {MOST_AT_ONCE:,} dead letters match; narrow the choice")
        return entries

    def failing(self, search: Search, page: int = 1) -> Listing:
        """Those that have failed, and that Upkeep is still trying."""
        with self._session.reading() as tx:
            return listing.list_failing(tx, self._session.settings, search, page)

    def failing_item(self, kind: Kind, item_id: str) -> Item | None:
        with self._session.reading() as tx:
            return listing.find_failing(tx, self._session.settings, kind, item_id)

    def fates(self, items: Sequence[tuple[Kind, str]]) -> dict[tuple[Kind, str], Fate]:
        with self._session.reading() as tx:
            return fates_of(tx, self._session.settings, items)

    def restarts(self, order_id: str) -> list[Restart]:
        with self._session.reading() as tx:
            return listing.restarts(tx, order_id)

    def payload(self, kind: Kind, item_id: str) -> payloads.Payload:
        """The view goes on record, under the item's key."""
        session = self._session
        with session.reading() as tx:
            table = payloads.table_of(tx, session.settings, kind)
        session.record_view("deliveries.payload", table, [item_id])
        with session.reading() as tx:
            return payloads.read_payload(tx, session.settings, kind, item_id)


class Overview(Operations):
    def duties(self) -> list[overview.Duty]:
        with self._session.reading() as tx:
            return overview.duties(tx, self._session.settings)

    def checks(self) -> list[overview.CheckState]:
        with self._session.reading() as tx:
            return overview.check_states(tx, self._session.settings)

    def pauses(self) -> list[overview.Pause]:
        with self._session.reading() as tx:
            return overview.pauses(tx)

    def failing_targets(self) -> list[overview.FailingTarget]:
        """Those that fail each time, with too few rows to be paused."""
        with self._session.reading() as tx:
            return overview.failing_targets(tx)

    def unsent_alerts(
        self, limit: int, offset: int = 0, within: timedelta | None = None
    ) -> list[UnsentAlert]:
        """The alerts that had no channel, newest first."""
        with self._session.reading() as tx:
            return unsent_alerts(tx, self._session.settings, limit, offset, within)

    def activity(self) -> overview.Activity:
        """The rows that were changed on each of the last 14 days."""
        with self._session.reading() as tx:
            return overview.activity(tx, self._session.settings, days=14)


class Trail(Operations):
    def search(self, search: trail.TrailSearch) -> trail.TrailPage:
        with self._session.reading() as tx:
            page = trail.search_trail(tx, self._session.settings, search)
        records = [without_reason_for_pause(self._session, each) for each in page.records]
        return trail.TrailPage(records, page.has_older)

    def get(self, record_id: int, page: int = 1) -> trail.Excerpt:
        """One record, with a page of its keys."""
        with self._session.reading() as tx:
            return without_reason_for_pause(self._session, trail.get_record(tx, record_id, page))

    def choices(self) -> trail.Choices:
        with self._session.reading() as tx:
            return trail.choices(tx)

    def of_person(self, identifier: str, *, kind: str = "email") -> list[trail.NamedRow]:
        """The rows that have this identifier today, as the trail names them."""
        settings = self._session.settings
        matches = Privacy(self._session).look_up(identifier, kind=kind)
        with self._session.reading() as tx:
            entries = DataMap.load(tx, map_entries(settings)).entries
            masks = {m.table: mask_of(tx, settings, entries[m.table].table) for m in matches}
        return [trail.NamedRow(each.table, masks[each.table].shown(each.key)) for each in matches]
