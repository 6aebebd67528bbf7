"""Wakes the requests that wait for a job, the moment that it ends here."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clusterd.storage.results import Result


class JobEnd(asyncio.Event):
    """Signals a job's end. `result` is there if it succeeded in this process, which spares reading it back."""

    result: Result | None = None

    async def within(self, seconds: float) -> None:
        """Returns when the job has ended here, or after so many seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait()
        self.clear()


class JobNotifier:
    """Passes the end of each job from the pool's threads to the requests that wait for it."""

    def __init__(self) -> None:
        self._watchers: dict[JobEnd, tuple[str, asyncio.AbstractEventLoop]] = {}

    @contextmanager
    def watch(self, job_id: str) -> Iterator[JobEnd]:
        """Yields an event that is set when the job ends in this process."""
        job_end = JobEnd()
        self._watchers[job_end] = job_id, asyncio.get_running_loop()
        try:
            yield job_end
        finally:
            del self._watchers[job_end]

    def announce(self, job_id: str, result: Result | None) -> None:
        """Wakes all who watch the job. Any thread may call it."""
        for job_end, (watched, loop) in self._watchers.copy().items():
            if watched == job_id and not loop.is_closed():
                job_end.result = result
                loop.call_soon_threadsafe(job_end.set)
