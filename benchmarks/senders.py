"""The contestants at draining a backlog. Each loads its own queue, and times only the drain.

All use uvloop and aiohttp, sign each request, and keep 10 in flight for each receiver.
"""

import asyncio
import json
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

import aiohttp
import uvloop

from benchmarks.rig import settle
from orchestration.audit import Actor
from orchestration.audit.chain import seal
from orchestration.delivery.signing import Signer
from orchestration.delivery.webhooks.fitting import checked_source
from orchestration.delivery.webhooks.sweep import sweep
from orchestration.local.databases import application_database
from orchestration.settings import load_settings

BODY = json.dumps({"text": "x" * 488})
PER_RECEIVER = 10

Post = Callable[[str, str, str], Awaitable[None]]  # URL, id, body

settings = load_settings()
database = application_database(settings)


@asynccontextmanager
async def poster() -> AsyncIterator[Post]:
    signer, connector = (
        Signer(settings.signing_secrets),
        aiohttp.TCPConnector(limit=0, limit_per_host=PER_RECEIVER),
    )
    async with aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:

        async def post(url: str, key: str, text: str) -> None:
            body = text.encode()
            async with session.post(url, data=body, headers=signer.headers(key, body)) as response:
                response.raise_for_status()

        yield post


def upkeep(rows: int, urls: list[str]) -> float:
    started = time.time()
    with database.transaction() as tx:
        source = checked_source(tx, settings)
    sweep(database, source, Actor("retry_dispatches", str(uuid4())))
    seal(database)
    return started


upkeep_from_status_table = upkeep  # it differs in its settings alone


async def bare(rows: int, urls: list[str]) -> float:
    async def work(url: str) -> None:
        for _ in range(rows // len(urls) // PER_RECEIVER):
            await post(url, key, BODY)

    key, started = str(uuid4()), time.time()
    async with poster() as post:
        await asyncio.gather(*map(work, urls * PER_RECEIVER))
    return started


async def pgqueuer(rows: int, urls: list[str]) -> float:
    import asyncpg
    from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager
    from pgqueuer.domain.types import QueueExecutionMode

    queries = Queries(AsyncpgDriver(await asyncpg.connect(database.url)))
    await queries.install()
    payloads = [f"{urls[n % len(urls)]} {BODY}".encode() for n in range(rows)]
    await queries.enqueue(["send"] * rows, payloads, [0] * rows)
    settle(database.url)
    manager, started = QueueManager(queries), time.time()
    async with poster() as post:

        @manager.entrypoint("send")
        async def send(job: Job) -> None:
            url, _, body = job.payload.decode().partition(" ")
            await post(url, str(job.id), body)

        await manager.run(
            dequeue_timeout=timedelta(seconds=0.1),
            batch_size=100,  # the best of 50, 100, 250, 500 and 1,000
            max_concurrent_tasks=400,
            mode=QueueExecutionMode.drain,
        )
    return started


async def pgqueuer_waiting(rows: int, urls: list[str]) -> None:
    """It is told of each new job by NOTIFY, and runs until it is killed."""
    import asyncpg
    from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

    queries = Queries(AsyncpgDriver(await asyncpg.connect(database.url)))
    await queries.install()
    manager = QueueManager(queries)
    async with poster() as post:

        @manager.entrypoint("send")
        async def send(job: Job) -> None:
            await post(urls[0], str(job.id), job.payload.decode())

        await manager.run(batch_size=100, max_concurrent_tasks=400)


def upkeep_waiting(rows: int, urls: list[str]) -> None:
    with database.transaction() as tx:
        source = checked_source(tx, settings)
    sweep(database, source, Actor("retry_dispatches", str(uuid4())), linger=True)


async def procrastinate(rows: int, urls: list[str]) -> float:
    from procrastinate import App, PsycopgConnector

    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    app = App(connector=PsycopgConnector(conninfo=database.url, min_size=10, max_size=10))
    async with app.open_async(), poster() as post:
        send = app.task(name="send")(post)
        await app.schema_manager.apply_schema_async()
        jobs = [{"url": urls[n % len(urls)], "key": str(n), "text": BODY} for n in range(rows)]
        await send.batch_defer_async(*jobs)
        settle(database.url)
        started = time.time()
        await app.run_worker_async(
            concurrency=PER_RECEIVER * len(urls), wait=False, listen_notify=False
        )
    return started


if __name__ == "__main__":
    name, count, *receivers = sys.argv[1:]
    running = globals()[name](int(count), receivers)
    began = uvloop.run(running) if asyncio.iscoroutine(running) else running
    print(json.dumps({"started": began, "seconds": time.time() - began}))
