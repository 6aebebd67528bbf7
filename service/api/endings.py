"""Wakes the requests that wait for a job, the moment that it ends here."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Endings:
    def __init__(self) -> None:
        self._watchers: dict[asyncio.Event, tuple[str, asyncio.AbstractEventLoop]] = {}

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._watchers[event] = job_id, asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._watchers[event]

    def announce(self, job_id: str) -> None:
        """From any thread."""
        for event, (watched, loop) in self._watchers.copy().items():
            if watched == job_id and not loop.is_closed():
                loop.call_soon_threadsafe(event.set)
