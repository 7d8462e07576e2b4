"""What the operations on rules, holds and requests derive from a session's settings."""

from orchestration.archives.files import ArchiveFolder
from orchestration.core.session import Session
from orchestration.holds.locating import renew_numbers
from orchestration.presets import all_rules, map_entries
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.scope import Scope


def privacy_scope(session: Session) -> Scope:
    settings = session.settings
    archives = {job: rule.options.archive for job, rule in all_rules(settings).items()}
    folders = [ArchiveFolder(job, given) for job, given in archives.items() if given]
    return Scope(session.database, settings, session.actor, map_entries(settings), folders)


def parse_identifier(session: Session, typed: str, kind: str) -> Identifier:
    return Identifier.parse(typed, kind, session.settings.privacy.phone_region)


def renew_holds(session: Session) -> None:
    with session.database.transaction(lock_timeout="0") as tx:
        renew_numbers(tx, map_entries(session.settings))
