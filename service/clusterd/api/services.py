"""What the routes work with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from clusterd.api.job_notifier import JobNotifier
from clusterd.api.model_cache import ModelCache
from clusterd.core.run import Run
from clusterd.errors import TooLargeError
from clusterd.jobs.pool import Pool
from clusterd.jobs.worker import Worker, WorkerDiedError
from clusterd.jobs.worker_set import WorkerSet
from clusterd.operations.job_kinds import JOB_KINDS
from clusterd.settings import Settings
from clusterd.storage.catalog import Catalog
from clusterd.storage.store import Store

T = TypeVar("T")


@dataclass
class Services:
    """Holds what one server's routes share: the store, the pool, the model cache and the reader processes."""

    settings: Settings
    store: Store
    worker_set: WorkerSet
    notifier: JobNotifier = field(default_factory=JobNotifier)
    warm: asyncio.Event = field(default_factory=asyncio.Event)  # this process's own kernels are loaded
    is_ready: bool = False
    is_stopping: bool = False  # it takes no more jobs
    is_drained: bool = False

    def __post_init__(self) -> None:
        self.pool = Pool(self.store, self.worker_set, self.settings, JOB_KINDS, self.notifier.announce)
        self.models = ModelCache(self.store, self.settings.model_cache_bytes)
        # Last in, first out: the reader that is warm is used again, and the spare only beside it.
        self.idle_readers: asyncio.LifoQueue[Worker] = asyncio.LifoQueue()
        for reader in reversed(self.worker_set.readers):
            self.idle_readers.put_nowait(reader)

    async def drain(self) -> None:
        """Takes no more jobs, and waits until those that run have ended or gone back to the queue."""
        self.is_stopping = True
        self.pool.stop(self.settings.drain_seconds)
        await asyncio.to_thread(self.pool.join)
        self.is_drained = True  # whoever still waits for a job gets a 202

    async def start_reader(self) -> None:
        """Starts the first reader. It stays first in line while it loads, so that no request starts a second one."""
        reader = await self.idle_readers.get()
        reader.start()
        self.idle_readers.put_nowait(reader)

    async def in_thread(self, function: Callable[[Run], T]) -> T:
        """Runs a short computation in a thread."""
        return await asyncio.to_thread(function, Run(self.worker_set.threads))

    async def in_process(self, function: Callable[[Run], T]) -> T:
        """Runs work that would hold the GIL for long in a reader process; twice, if the first is killed."""
        reader = await self.idle_readers.get()
        try:
            for _ in range(2):
                try:
                    return await asyncio.to_thread(reader.call, function)
                except WorkerDiedError:
                    continue
            raise TooLargeError(
                "out_of_memory",
                "The process that handled this request died, most likely for lack of memory. "
                "Send fewer rows at a time; in a workbook, also clear stray cells far outside the table.",
            )
        finally:
            self.idle_readers.put_nowait(reader)


def services_of(request: Request) -> Services:
    """Returns the services of the application that received the request."""
    services: Services = request.app.state.services
    return services


def tenant_of(request: Request) -> str:
    """Returns the tenant whose key the request carries."""
    tenant: str = request.scope["tenant"]
    return tenant


def catalog_of(request: Request) -> Catalog:
    """Returns the catalog of the request's tenant."""
    return services_of(request).store.catalog(tenant_of(request))


async def _catalog(request: Request) -> Catalog:
    return catalog_of(request)


Owned = Annotated[Catalog, Depends(_catalog)]
