"""`python -m tests.benchmarks [NAME ...] [--data FOLDER]` prints Markdown tables, and fails if a target is missed."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from clusterd.core.warmup import warm_up
from tests.benchmarks.measuring import Bench
from tests.harness import Server

NAMES = [
    "lloyd",
    "optima",
    "peers",
    "embeddings",
    "graph",
    "classes",
    "selection",
    "serving",
    "tables",
    "methods",
    "anomalies",
    "routes",
    "aggregate",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; default: all")
parser.add_argument("--data", type=Path, help="public data sets; docs/performance.md gives the layout")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
    warm_up()
    server.upload(list(range(200_000)))  # so that the reader process is up
    bench = Bench(server, arguments.data)
    for name in arguments.names or NAMES:
        importlib.import_module(f"tests.benchmarks.{name}").run(bench)
sys.exit(f"\n{bench.missed} target(s) missed." if bench.missed else 0)
