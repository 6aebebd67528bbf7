"""Runs the application for `clusterd serve`, on a uvicorn that drains jobs and requests side by side."""

import asyncio
import socket
from types import FrameType

import uvicorn

from clusterd.api.app import create_app
from clusterd.api.protocol import Http11Protocol
from clusterd.api.services import Services
from clusterd.jobs.worker_set import WorkerSet
from clusterd.settings import Settings


class DrainingServer(uvicorn.Server):
    """Drains the pool as soon as a signal comes. Plain uvicorn first waits for requests, which may wait for jobs."""

    def __init__(self, settings: Settings, worker_set: WorkerSet) -> None:
        self._app = create_app(settings, worker_set)
        config = uvicorn.Config(
            self._app,
            http=Http11Protocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(settings.drain_seconds) + 2,
        )
        super().__init__(config)

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        """Serves within the lifespan. Left to uvicorn, a refusal to start would be a traceback and not a message."""
        async with self._app.router.lifespan_context(self._app):
            self._services: Services = self._app.state.services
            await super().serve(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Begins the shutdown, or at a second signal stops the waiting. Draining is a clean exit, with status 0."""
        self._services.is_stopping = True
        if self.should_exit:
            self._services.pool.stop(0)
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Waits for open requests and running jobs together."""
        await asyncio.gather(self._services.drain(), super().shutdown(sockets))
