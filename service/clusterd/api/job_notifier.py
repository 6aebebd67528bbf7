"""Wakes the requests that wait for a job, the moment that it ends here."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clusterd.storage.results import Result


class JobEnd(asyncio.Event):
    """`result` is there if the job succeeded in this process, which spares reading it back."""

    result: Result | None = None

    async def within(self, seconds: float) -> None:
        """Returns when the job has ended here, or after so many seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait()
        self.clear()


class JobNotifier:
    def __init__(self) -> None:
        self._watchers: dict[JobEnd, tuple[str, asyncio.AbstractEventLoop]] = {}

    @contextmanager
    def watch(self, job_id: str) -> Iterator[JobEnd]:
        ending = JobEnd()
        self._watchers[ending] = job_id, asyncio.get_running_loop()
        try:
            yield ending
        finally:
            del self._watchers[ending]

    def announce(self, job_id: str, result: Result | None) -> None:
        """From any thread."""
        for ending, (watched, loop) in self._watchers.copy().items():
            if watched == job_id and not loop.is_closed():
                ending.result = result
                loop.call_soon_threadsafe(ending.set)
