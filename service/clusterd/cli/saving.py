"""The input's rows with their clusters. The file is read as the server reads it, so that the rows line up."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from clusterd.core.arrays import Labels
from clusterd.tables.readers.formats import read
from clusterd.tables.readers.options import FileOptions, Hints
from clusterd.tables.rows import as_table, unique_names
from clusterd.tables.writers import DROPPED, as_file


def save_with_clusters(file: Path, options: Mapping[str, Any], labels: Labels, output: Path) -> None:
    given = {name: options[name] for name in FileOptions.model_fields if name in options}
    rows = read(file.read_bytes(), "", Hints(max_bytes=sys.maxsize, **given)).rows
    assert rows is not None
    frame = as_table(rows if len(rows) == len(labels) else rows.reshape(1, -1)).frame  # type: ignore[union-attr]
    # Where the rows have a cluster column already, that one is renamed.
    frame.columns = unique_names(["cluster", *frame.columns])[1:]
    frame = frame.with_columns(cluster=pl.Series(labels).replace(DROPPED, None))
    with output.open("wb") as written:
        written.writelines(as_file([frame], frame.height, "csv"))
