"""Timing, memory and tables for the benchmarks."""

import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import cpu_count

from clusterd.core.run import Run
from tests.harness import Server

RUN = Run(cpu_count())
# Long enough for a peer's threads to stop spinning.
IDLE_SECONDS = 0.25
SHAPES = [
    (1_000_000, 2, 16),
    (1_000_000, 3, 64),
    (500_000, 16, 10),
    (200_000, 32, 96),
    (100_000, 128, 256),
    (50_000, 768, 256),
]


def mixture(n, d, k, seed=0):
    """Three uneven, overlapping groups for each centre, in at most 12 dimensions, embedded with noise."""
    rng = np.random.default_rng(seed)
    rank = min(d, 12)
    groups = 1.5 * rng.normal(size=(3 * k, rank))
    members = rng.choice(3 * k, n, p=rng.dirichlet(np.full(3 * k, 2.0)))
    rows = groups[members] + (1 if d >= 5 else 0.25) * rng.normal(size=(n, rank))
    if d > rank:
        rows = rows @ rng.normal(size=(rank, d)) / rank**0.5 + rng.normal(size=(n, d)) / 2
    return rows.astype(np.float32)


def timed(function, repeats=1, idle=IDLE_SECONDS):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        time.sleep(idle)
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


@contextmanager
def peak_memory(server):
    """Yields a list that ends up holding the most that the server's processes together grew by, in bytes."""
    processes = [server.process, *server.children()]

    def resident():
        return sum(process.memory_info().rss for process in processes)

    idle, peak, done = resident(), [0], threading.Event()

    def watch():
        while not done.wait(0.005):
            peak[0] = max(peak[0], resident() - idle)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


@dataclass
class Bench:
    server: Server
    data: Path | None
    missed: int = 0

    def table(self, title, *columns):
        print(f"\n### {title}\n\n| {' | '.join(columns)} | met |\n|{'---|' * (len(columns) + 1)}")

    def row(self, *cells, met=None):
        self.missed += met is not None and not met
        print(f"| {' | '.join(map(str, cells))} | {'' if met is None else 'yes' if met else '**no**'} |", flush=True)

    def files(self, folder, pattern="*"):
        if self.data is None:
            print(f"\nSkipped the sets in {folder}/: pass --data.")
        return sorted(self.data.glob(f"{folder}/{pattern}")) if self.data else []


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"


def beside(theirs, *ours):
    """Cells for a peer's time, and for each of ours with its ratio."""
    return ms(theirs), *(cell for seconds in ours for cell in (ms(seconds), f"{theirs / seconds:.1f}x"))


def shape_name(n, d, k):
    return f"{n:,} x {d}, k={k}"
