"""Columns that are kept out of a fit, encoded all the same so that a profile can describe each cluster by them."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Indices
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoding import matrix_of, spans_of
from clusterd.preprocess.features import choose_features
from clusterd.preprocess.options import PreprocessOptions
from clusterd.tables.rows import Table


class ExcludedColumns(NamedTuple):
    """Encoded columns that are no features."""

    encoders: list[Encoder]
    matrix: Doubles  # NaN for a missing quantity


def encode_excluded(table: Table, options: PreprocessOptions, kept: Indices | None, run: Run) -> ExcludedColumns | None:
    """Encodes those excluded columns that could have been features, in the rows that are clustered."""
    frame = table.frame.select(options.exclude)
    table = replace(table, frame=frame if kept is None else frame[kept])
    alone = PreprocessOptions(missing_values=options.missing_values)

    encoders: list[Encoder] = []
    for column in table.frame:
        with suppress(InvalidInputError):  # a column may be excluded just because it cannot be read
            encoders += choose_features(replace(table, frame=column.to_frame()), alone, np.empty(0), run).features
    if not encoders:
        return None

    cells = [encoder.read(table.frame[encoder.name], options.markers, table.decimal) for encoder in encoders]
    matrix = matrix_of(encoders, cells, run)
    for encoder, span, (_, missing) in zip(encoders, spans_of(encoders), cells, strict=True):
        if encoder.is_quantity:
            matrix[missing, span] = np.nan
    return ExcludedColumns(encoders, matrix)
