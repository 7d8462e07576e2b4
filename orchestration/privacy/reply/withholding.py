"""The rows that an officer keeps out of an access file."""

from collections import defaultdict
from collections.abc import Sequence

from orchestration.audit.masking import spellings
from orchestration.common.errors import UsageError
from orchestration.data_map.entries import MapEntry
from orchestration.database.keys import meant_by
from orchestration.privacy.receipts import ARCHIVED
from orchestration.settings import Settings


class Withholding:
    def __init__(self, settings: Settings, typed: Sequence[str]) -> None:
        """Each is `TABLE:KEY`, with the key as it is or as a receipt shows it."""
        self._settings, self._typed, self._unused = settings, typed, {*typed}
        self._by_title: dict[str, dict[str, str]] = {}
        self.keys = defaultdict[str, set[str]](set)  # as shown, by section

    def takes(self, entry: MapEntry, title: str, key: str, shown: str) -> bool:
        if title not in self._by_title:
            ending = ARCHIVED * title.endswith(ARCHIVED)
            starts = [f"{name}{ending}:" for name in (entry.label, entry.name) if name]
            self._by_title[title] = {
                meant: typed
                for typed in self._typed
                for start in starts
                if typed.startswith(start)
                for meant in meant_by(typed.removeprefix(start).strip())
            }
        wanted = self._by_title[title]
        found = (
            {wanted[name] for name in spellings(self._settings, [key]) if name in wanted}
            if wanted
            else set()
        )
        if found:
            self._unused -= found
            self.keys[title].add(shown)
        return bool(found)

    def require_all_was_found(self) -> None:
        """After a slip of the pen, the row that was meant would be handed over."""
        if self._unused:
            place = 1 + min(map(self._typed.index, self._unused))
            raise UsageError(
                f"row {place} of those to withhold is not in the file. Write it as TABLE:KEY, as "
                "the draft shows it"
            )
