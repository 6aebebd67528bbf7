"""The child processes of one server, apart from the pool so that they can be started before anything else loads."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from joblib import cpu_count

from clusterd import kernel_cache, logs
from clusterd.jobs.worker import Worker, WorkerSetup
from clusterd.settings import Settings

# The parent serves /predict, so its children give way to it, and large jobs to everything.
SMALL_NICENESS, READER_NICENESS, LARGE_NICENESS = 2, 8, 12
READERS = 2
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Huge pages for large buffers: touching them 4 KB at a time takes longer than parsing what they hold.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "POLARS_THP": "1",
    # A reader gives its memory back before a worker takes as much again.
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:50,muzzy_decay_ms:0",
}


@dataclass(frozen=True)
class WorkerSet:
    """Holds a server's child processes, by their role.

    The first of each lane starts at once, a reader when those are warm, and the others when they are needed.
    """

    threads: int
    small: list[Worker]
    large: list[Worker]
    readers: list[Worker]

    @classmethod
    def started(cls, settings: Settings, warm_up: Callable[[], None], *, serving: bool) -> "WorkerSet":
        """Sizes the set for this machine and starts the first of each lane. Only a server has readers."""
        cores = cpu_count()  # respects a container's limit
        threads = settings.threads or cores
        for name, value in (ENVIRONMENT | {"POLARS_MAX_THREADS": str(threads)}).items():
            os.environ.setdefault(name, value)
        slots = max(1, cores // 2) if settings.workers is None else settings.workers

        def workers(name: str, count: int, niceness: int, *, keeps_freed: bool = True) -> list[Worker]:
            setup = WorkerSetup(name, threads, settings.job_bytes, niceness, keeps_freed, warm_up)
            return [Worker(setup) for _ in range(count)]

        worker_set = cls(
            threads,
            small=workers("small", min(slots, 1 + cores // 4), SMALL_NICENESS),
            large=workers("large", slots, LARGE_NICENESS),
            # A reader gives its memory back at once, since a worker is about to need as much.
            readers=workers("reader", READERS * serving, READER_NICENESS, keeps_freed=False),
        )
        for worker in worker_set.first:
            worker.start()
        return worker_set

    @property
    def first(self) -> list[Worker]:
        """Returns the first worker of each lane."""
        return [*self.small[:1], *self.large[:1]]

    def kill(self) -> None:
        """Ends every process at once."""
        for worker in (*self.small, *self.large, *self.readers):
            worker.kill()


@contextmanager
def running_workers(settings: Settings, warm_up: Callable[[], None], *, serving: bool) -> Iterator[WorkerSet]:
    """Sets up logging and the kernel cache, starts the workers, and kills them at the end."""
    logs.configure()
    kernel_cache.fall_back_to(settings.data_dir / "kernels")
    worker_set = WorkerSet.started(settings, warm_up, serving=serving)
    try:
        yield worker_set
    finally:
        worker_set.kill()
