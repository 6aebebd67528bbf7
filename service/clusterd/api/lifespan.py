"""The application's life: it opens the store, starts the workers and the pool, warms up, and at the end drains."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from fastapi import FastAPI

from clusterd.api.services import Services
from clusterd.core.warmup import warm_up
from clusterd.jobs.worker_set import WorkerSet, running_workers
from clusterd.memory import frozen_heap
from clusterd.operations.warmup import warm_worker
from clusterd.settings import Settings
from clusterd.storage.store import open_store

log = logging.getLogger(__name__)

# The event loop gets the GIL back from a busy thread after this long; Python's default is 5 ms.
SWITCH_SECONDS = 0.001


async def _become_ready(services: Services) -> None:
    with frozen_heap():
        await asyncio.to_thread(warm_up)
    services.warm.set()

    while not all(worker.is_warm for worker in services.worker_set.first):
        await asyncio.sleep(0.02)
    services.is_ready = True
    log.info("Ready")

    if not services.is_stopping:
        await services.start_reader()  # only now, since it would have held up the others


@asynccontextmanager
async def lifespan(app: FastAPI, settings: Settings, worker_set: WorkerSet | None) -> AsyncIterator[None]:
    """Provides `app.state.services`. It warms up in the background, so that health checks are answered meanwhile."""
    sys.setswitchinterval(SWITCH_SECONDS)
    with ExitStack() as stack:
        worker_set = worker_set or stack.enter_context(running_workers(settings, warm_worker, serving=True))
        services = app.state.services = Services(settings, stack.enter_context(open_store(settings)), worker_set)
        services.pool.start()
        warming = asyncio.create_task(_become_ready(services))
        try:
            yield
        finally:
            warming.cancel()
            await services.drain()
            worker_set.kill()  # or a thread that waits for a reader would hold up the exit
