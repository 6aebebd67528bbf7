"""Runs the API with its pool, from the first connection to a drained shutdown."""

import asyncio
import logging
import socket
import sys
from types import FrameType

import uvicorn

from clusterd.api.app import serving_app
from clusterd.api.protocol import Http11Protocol
from clusterd.api.services import Services
from clusterd.core.warmup import warm_up
from clusterd.jobs.worker_set import WorkerSet
from clusterd.memory import loading_for_good
from clusterd.settings import Settings
from clusterd.storage.store import open_store

log = logging.getLogger(__name__)

# The event loop gets the GIL back from a busy thread after this long; Python's default is 5 ms.
SWITCH_SECONDS = 0.001


class _Server(uvicorn.Server):
    def __init__(self, services: Services, keys: dict[str, str]) -> None:
        config = uvicorn.Config(
            serving_app(services, keys),
            http=Http11Protocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(services.settings.drain_seconds) + 2,
        )
        super().__init__(config)
        self.services = services

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.services.pool.start()
        self._warming = asyncio.create_task(self._warm_up())

    async def _warm_up(self) -> None:
        services = self.services
        with loading_for_good():
            await asyncio.to_thread(warm_up)
        services.warm.set()
        while not all(worker.is_warm for worker in services.worker_set.first):
            await asyncio.sleep(0.02)
        services.is_ready = True
        log.info("Ready")
        await services.start_reader()  # only now, since it would have held up the others

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal stops the waiting. Neither is raised again, as uvicorn would: draining is a clean exit."""
        self.services.is_stopping = True
        if self.should_exit:
            self.services.pool.stop(0)
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._warming.cancel()
        self.services.pool.stop(self.services.settings.drain_seconds)
        await asyncio.gather(super().shutdown(sockets), self._drain_pool())
        self.services.worker_set.kill()  # or a thread that waits for a reader would hold up the exit

    async def _drain_pool(self) -> None:
        await asyncio.to_thread(self.services.pool.join)
        self.services.is_closing = True  # whoever still waits for a job gets a 202


def serve(settings: Settings, worker_set: WorkerSet, listener: socket.socket, keys: dict[str, str]) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    with open_store(settings) as store:
        _Server(Services(settings, store, worker_set), keys).run([listener])
