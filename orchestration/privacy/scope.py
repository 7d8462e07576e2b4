"""What a request works on."""

from dataclasses import dataclass

from orchestration.archives.files import ArchiveFolder
from orchestration.audit import Actor
from orchestration.data_map.entries import Entry
from orchestration.database import Database
from orchestration.settings import Settings


@dataclass(frozen=True)
class Scope:
    database: Database
    settings: Settings
    actor: Actor
    entries: tuple[Entry, ...]
    archives: list[ArchiveFolder]
