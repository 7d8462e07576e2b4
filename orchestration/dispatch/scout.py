"""Looks for new work on a connection of its own, so that a long look never delays a renewal."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg

from orchestration.database import Database, Queries, Row
from orchestration.dispatch import intake
from orchestration.dispatch.source import Source

SQL = Queries(__file__)
_PAUSE_SECONDS = 0.25
# Looking takes at most about one part in this many of the time, however long the backlog.
_THRIFT = 20


class Scout:
    def __init__(self, database: Database, source: Source, wake: asyncio.Event) -> None:
        self.survey = intake.Survey({}, [], sweeps=1)
        self._database = database
        self._source = source
        self._wake = wake
        self._thread = ThreadPoolExecutor(1)
        self._next_full_look = 0.0
        self._next_quick_look = 0.0

    async def look(self, *, everywhere: bool = False) -> None:
        self.survey = await asyncio.wrap_future(self._thread.submit(self._look, everywhere))

    async def keep_looking(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            # The desk decides how long an outage may last.
            with suppress(psycopg.OperationalError):
                await self.look()
            if self.survey.unleased:
                self._wake.set()

    async def read_in_full(self, dispatch_id: str) -> Row | None:
        """The row with its payload of any size, if it is still due and can be read."""
        try:
            return await asyncio.wrap_future(self._thread.submit(self._read, dispatch_id))
        except psycopg.OperationalError:
            return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _look(self, everywhere: bool) -> intake.Survey:
        started = time.monotonic()
        if everywhere or started >= self._next_full_look:
            intake.take_in(self._database, self._source, everything=True)
            self._next_full_look = started + (time.monotonic() - started) * _THRIFT
        elif started >= self._next_quick_look:
            intake.take_in(self._database, self._source, everything=False)
            self._next_quick_look = started + (time.monotonic() - started) * _THRIFT / 4
        return intake.survey(self._database)

    def _read(self, dispatch_id: str) -> Row | None:
        limit = self._source.settings.dispatch.max_body_bytes
        with self._database.transaction(read_only=True) as tx:
            return tx.row(self._source.query(SQL.read), ids=[dispatch_id], inline=limit)
