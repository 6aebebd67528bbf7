"""What one computation may use: threads, time, and a way to report progress."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from clusterd.errors import TooLargeError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is counted in multiply-adds. A smaller block costs more to hand to a thread than to compute.
MIN_BLOCK_WORK = 3_000_000
# NumPy's work on so many cells stays in cache across several operations, and costs about this much a cell.
CHUNK_CELLS, WORK_PER_CELL = 2**16, 100
# A column shorter than this is not worth a thread.
THREADED_ROWS = 20_000


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="kernel")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[object]:
    """Keeps BLAS on one thread: its own would spin against ours, and make sums depend on their number."""
    limit: AbstractContextManager[object] = _blas().limit(limits=1, user_api="blas")
    return limit


def blocks(n: int, work_per_row: float, most: int = 32) -> list[slice]:
    """Cuts n rows into a power of two of blocks, by the work alone: sums must not depend on the threads."""
    if n * work_per_row < 2 * MIN_BLOCK_WORK:
        return [slice(0, n)]
    wanted = max(1, min(most, n, int(n * work_per_row / MIN_BLOCK_WORK)))
    count = 1 << (wanted.bit_length() - 1)
    return [slice(*ends) for ends in pairwise(n * i // count for i in range(count + 1))]


@dataclass(frozen=True)
class Run:
    """`on_progress` gets the share done, from any thread. It may raise to stop the computation."""

    threads: int = 1
    deadline: float = math.inf
    on_progress: Callable[[float], None] = lambda share: None
    memory: float = math.inf  # bytes

    def require(self, size: float) -> None:
        """Refuses a step that would not fit, before the system kills the process for it."""
        if size > self.memory:
            detail = f"This needs about {size / 1e6:,.0f} MB of memory, and a job may have {self.memory / 1e6:,.0f} MB."
            raise TooLargeError(
                "not_enough_memory",
                f"{detail} Send fewer rows or columns, use float32, or fit a dataset of several parts on Dask.",
            )

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.deadline

    def within(self, seconds: float | None) -> "Run":
        """Returns the same run, with a deadline so many seconds from now."""
        return self if seconds is None else replace(self, deadline=time.monotonic() + seconds)

    def stage(self, start: float, end: float) -> "Run":
        """Returns the same run, for a step that covers start..end of the progress."""
        return replace(self, on_progress=lambda share: self.on_progress(start + (end - start) * share))

    def for_rows(self, n: int) -> "Run":
        """Returns the run for mapping over columns of n rows, which has one thread if they are short."""
        return self if n >= THREADED_ROWS or self.threads == 1 else replace(self, threads=1)

    def in_chunks(self, function: Callable[[slice], Result], n: int, d: int, fewest_rows: int = 16) -> list[Result]:
        """Maps over n rows of d cells, in pieces that stay in cache."""
        step = max(fewest_rows, CHUNK_CELLS // d)

        def over(block: slice) -> list[Result]:
            return [function(slice(at, min(at + step, block.stop))) for at in range(block.start, block.stop, step)]

        return [result for results in self.map(over, blocks(n, WORK_PER_CELL * d)) for result in results]

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Applies the function to the items in threads, and returns the results in their order.

        The caller works too, so nested maps cannot deadlock.
        """
        if self.threads == 1 or len(items) == 1:
            return [function(item) for item in items]
        results: dict[int, Result] = {}
        queue: Iterator[tuple[int, Item]] = enumerate(items)

        def drain() -> None:
            for index, item in queue:
                results[index] = function(item)

        helpers = [_helpers(self.threads - 1).submit(drain) for _ in range(min(self.threads, len(items)) - 1)]
        try:
            drain()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
        return [results[index] for index in range(len(items))]
