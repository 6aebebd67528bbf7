"""Made-up data with known answers."""

import io

import numpy as np
import polars as pl
import xlsxwriter

from tests.harness import ASYNC, ok

SIX = [[1], [2], [3], [10], [11], [12]]


def blobs(n, d, k, apart=10.0, seed=0):
    """Rows and classes of k unit Gaussians whose centres are at least `apart`."""
    rng = np.random.default_rng(seed)
    centres, reach = [np.zeros(d)], apart / d**0.5
    while len(centres) < k:
        candidate, reach = reach * rng.normal(size=d), reach * 1.005
        if np.linalg.norm(centres - candidate, axis=1).min() > apart:
            centres.append(candidate)
    classes = rng.integers(k, size=n)
    return np.array(centres)[classes] + rng.normal(size=(n, d)), classes


def uneven(n, seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=n)
    return 60 * np.eye(5)[classes] + rng.standard_t(6, (n, 5)) * np.array([0.3, 1, 3])[classes, None], classes


def same_partition(first, second):
    pairs = np.unique(np.column_stack([first, second]), axis=0)
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))


def customers(n=300, seed=0):
    """Three segments, and each row's segment."""
    rng = np.random.default_rng(seed)
    segment = np.arange(n) % 3
    frame = pl.DataFrame(
        {
            "customer_id": [f"{i + 1:05d}" for i in range(n)],
            "joined": [f"2024-{1 + i % 12:02d}-{1 + i % 28:02d}" for i in range(n)],
            "age": (np.array([25, 45, 65])[segment] + rng.integers(-4, 5, n)),
            "income": (np.array([30_000, 90_000, 50_000])[segment] + 4000 * rng.normal(size=n)).round(2),
            "score": (np.array([0.8, 0.5, 0.2])[segment] + 0.04 * rng.normal(size=n)).round(4),
            "plan": np.where(rng.random(n) < 0.9, np.array(["Basic", "Premium", "Café"])[segment], "Basic"),
        }
    )
    return frame, segment


def csv(frame, **options):
    return frame.write_csv(**options).encode()


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(rows, top=0, left=0):
    def write(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            book.add_worksheet("About").write_column(0, 0, ["Notes on the export", 1, 2])
            sheet = book.add_worksheet("Data")
            for at, row in enumerate(rows):
                sheet.write_row(top + at, left, row)

    return written(write)


def start_long_fit(server, n_init=1000, headers=None):
    """A job of about n_init tenths of a second, once it is running."""
    rows = np.random.default_rng(0).random((60_000, 8), np.float32)
    job = ok(server.send("/models", rows, ASYNC | (headers or {}), k=40, algorithm="lloyd", n_init=n_init), 202)
    return server.job_when(job, "running")


def queue_behind_long_fit(server, rows=SIX, **options):
    """A quick job, with so many starts that it shares the long fit's lane."""
    job = ok(server.send("/models", rows, ASYNC, k=2, effort="thorough", n_init=1000, **options), 202)
    return server.job_when(job, "queued", seconds=0)


def two_blobs(n, apart=10, spread=1, seed=7):
    classes = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, 2)) * spread + np.outer(classes, [apart, 0]), classes
