"""A large CSV, from upload to model."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

from tests.benchmarks.measuring import beside, mixture, peak_memory, timed

K = 8


def run(bench):
    bench.table(
        "1,000,000 x 20 CSV to a model (3x; memory under 4x the file)",
        "file",
        "pandas + scikit-learn",
        "clusterd",
        "ratio",
        "memory",
    )
    frame = pl.DataFrame(
        mixture(1_000_000, 20, K).astype(np.float64) * np.geomspace(1, 100, 20), [f"measure_{j}" for j in range(20)]
    )
    for digits in (4, None):
        with tempfile.TemporaryDirectory() as folder:
            frame.write_csv(path := Path(folder, "rows.csv"), float_precision=digits)
            size = path.stat().st_size
            curl = [
                "curl",
                "-sSf",
                "-o",
                Path(folder, "model.json"),
                "-F",
                f"file=@{path}",
                "-F",
                f"k={K}",
                f"{bench.server.url}/models",
            ]
            theirs = timed(
                lambda path=path: KMeans(K, random_state=0).fit(StandardScaler().fit_transform(pd.read_csv(path))), 3
            )[0]
            with peak_memory(bench.server) as peak:
                subprocess.run(curl, check=True)
            ours = timed(lambda curl=curl: subprocess.run(curl, check=True), 3)[0]
        cells = *beside(theirs, ours), f"{peak[0] / size:.1f}x"
        bench.row(f"{size / 1e6:.0f} MB", *cells, met=theirs / ours >= 3 and peak[0] < 4 * size)
