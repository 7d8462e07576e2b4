"""What a request works on."""

from dataclasses import dataclass

from orchestration.audit import Actor
from orchestration.data_map.archives.folders import ArchiveFolder
from orchestration.data_map.entries import MapEntry
from orchestration.database import Database
from orchestration.settings import Settings


@dataclass(frozen=True)
class Scope:
    database: Database
    settings: Settings
    actor: Actor
    entries: tuple[MapEntry, ...]
    archives: list[ArchiveFolder]  # those in the settings; the database knows all others
