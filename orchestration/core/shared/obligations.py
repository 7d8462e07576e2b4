"""Exports holds and erasures after each change, so that they outlive a restored backup."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from orchestration.common.errors import UpkeepError
from orchestration.common.redaction import describe
from orchestration.core.session import Session
from orchestration.data_map.holds.register import mask_ended_holds
from orchestration.privacy.obligations_file import update_file

log = logging.getLogger("upkeep")


@contextmanager
def exported_afterwards(session: Session, *, dry_run: bool = False) -> Iterator[None]:
    """The export also follows an error, since a request may have been registered by then."""
    try:
        yield
    finally:
        try:
            if not dry_run:
                with session.database.transaction() as tx:
                    mask_ended_holds(tx, session.settings)
                    update_file(tx, session.settings)
        except (UpkeepError, psycopg.Error) as error:
            # The change itself stands, and a check stays red until the file has caught up.
            log.warning("The obligations were not exported: %s", describe(error))
