"""Learns a preparation from training rows, and applies it to them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Floats, Indices, Mask, Points
from clusterd.core.metrics.distances import SPHERICAL
from clusterd.core.run import Run
from clusterd.core.selection.measured import Measured
from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.preprocess.balancing import MomentsOf, learn_scaling
from clusterd.preprocess.encoders.number import NumberEncoder, is_two_valued, read_numbers
from clusterd.preprocess.encoding import Encoded, Missing, encode
from clusterd.preprocess.excluded import ExcludedColumns, encode_excluded
from clusterd.preprocess.features import ColumnRoles, Ignored, choose_features
from clusterd.preprocess.options import PreprocessOptions
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.preprocess.scaling import Scale, Scaling
from clusterd.tables.rows import (
    Rows,
    Table,
    as_columns,
    as_table,
    column_names,
    has_gaps,
    place,
    require_finite,
    settled,
    tidy_name,
)
from clusterd.tables.writers import row_ids

# Unscaled, a column with this share of the variance decides the clusters alone.
DOMINANT_SHARE = 0.95
PROBE_CELLS = 40_000


class PreparedData(NamedTuple):
    preprocessor: Preprocessor
    scale: Scale
    skew_columns: list[str] | None  # those whose logarithm `skew` took; None if it left the rows alone
    points: Points
    kept: Indices | None  # the rows that `points` holds, if some were dropped
    ids: pl.Series | None  # of all rows
    truth: pl.Series | None  # of the kept rows
    ignored: list[Ignored]
    notices: list[Notice]
    filled: Mapping[int, Mask]  # for a column of `points`, the rows whose number is made up
    excluded: ExcludedColumns | None  # of the kept rows

    def positions(self, among_points: Indices) -> Indices:
        """Where some rows of `points` stand among all rows."""
        return among_points if self.kept is None else self.kept[among_points]

    def ids_at(self, positions: Indices) -> list[str | int | float | None]:
        """For want of ids, the positions themselves."""
        ids: list[str | int | float | None] = positions.tolist() if self.ids is None else self.ids[positions].to_list()
        return ids

    def measured(self) -> Measured | None:
        """The part of a table that is measurements, if there is any other: categories, flags and filled cells."""
        preprocessor, rows = self.preprocessor, self.points.rows
        if preprocessor.metric == "haversine":
            return None
        spans = zip(preprocessor.features, preprocessor.spans, strict=True)
        columns = [span.start for feature, span in spans if feature.reads_numbers]
        if preprocessor.named:
            columns = [column for column in columns if not is_two_valued(rows[:, column])]
        if len(columns) == self.points.d and not self.filled:
            return None
        gaps = [self.filled[column] for column in columns if column in self.filled]
        return Measured(
            columns, ~np.logical_or.reduce(gaps) if gaps else None, len(columns) / len(preprocessor.features)
        )


def check_weights(weights: Doubles, name: str) -> None:
    if not (weights >= 0).all():
        row = int(np.argmin(weights >= 0))
        problem = "Missing weight" if np.isnan(weights[row]) else "Negative weight"
        raise InvalidInputError(
            "invalid_weights", f"{problem} at {place(row, name)}. Give each row a weight of 0 or more."
        )
    if not weights.any():
        raise InvalidInputError("invalid_weights", "The weights sum to zero. Give at least one row a positive weight.")


def _weights(rows: Rows, options: PreprocessOptions) -> Doubles:
    if options.weight_column:
        table = as_table(rows)
        weights = read_numbers(table.frame[options.weight_column], (), table.decimal)
    elif options.weights is not None:
        weights = np.array(options.weights, np.float64)
    else:
        return np.empty(0)
    check_weights(weights, options.weight_column or "weights")
    return weights


def _truth(rows: Rows, options: PreprocessOptions) -> pl.Series | None:
    if options.truth_column:
        return as_table(rows).frame[options.truth_column]
    return None if options.truth is None else pl.Series(options.truth, strict=False)


def _dominance(preprocessor: Preprocessor, points: Points) -> list[Notice]:
    probe = points.rows[:: points.n // max(100, PROBE_CELLS // points.d) + 1].astype(np.float64)
    probe -= probe.mean(axis=0)
    variances = np.square(probe / (np.abs(probe).max() or 1)).sum(axis=0)
    shares = preprocessor.by_feature(variances[None])[0] / (variances.sum() or 1)
    if np.count_nonzero(shares) < 2 or shares.max() < DOMINANT_SHARE:
        return []
    name = quoted(preprocessor.names[int(shares.argmax())])
    message = (
        f"Column {name} makes up {shares.max():.1%} of the distance between rows, so the others hardly count. "
        "If they should, set scale to standard."
    )
    return [notice("dominant_column", message, "scale")]


def _stray_notices(
    preprocessor: Preprocessor, encoded: Floats, kept: Indices | None, ids: pl.Series | None
) -> list[Notice]:
    scaling, at = preprocessor.scaling, preprocessor.scaling.limited
    is_stray = (encoded[:, at] < scaling.lows[at]) | (encoded[:, at] > scaling.highs[at])
    if not is_stray.any():
        return []

    rows = np.flatnonzero(is_stray.any(axis=1))
    rows = rows if kept is None else kept[rows]
    which = f"rows {listed(rows.tolist())}" if ids is None else f"ids {listed(ids[rows].to_list())}"
    names = [name for name, span in zip(preprocessor.names, preprocessor.spans, strict=True) if span.start in at]
    message = (
        f"{len(rows)} row(s) lie far beyond all others in {listed(names)}: {which}. They are clustered as if they lay "
        "at the end of the others. Check them, or set skew to none to take them as they are."
    )
    return [notice("stray_values", message, "skew")]


def _encode(
    rows: Rows, options: PreprocessOptions, weights: Floats, missing: Missing, run: Run
) -> tuple[ColumnRoles, Encoded]:
    names = column_names(rows)
    if not isinstance(rows, Table) and options.features == names and missing == "error" and not options.missing_values:
        if has_gaps(rows):  # reading lets a refit's gaps pass, since its previous model may impute them
            require_finite(as_columns(rows))
        return ColumnRoles([NumberEncoder(name=name) for name in names], [], None, []), Encoded(as_columns(rows))
    table = as_table(rows)
    choice = choose_features(table, options, weights, run)
    if options.metric == "haversine" and not all(feature.reads_numbers for feature in choice.features):
        raise InvalidInputError("invalid_coordinate", "Latitude and longitude must be numbers, in decimal degrees.")
    table = replace(table, notices=(*table.notices, *choice.notices))
    return choice, encode(table, choice.features, options.markers, missing, run, fitting=True)


def _no_rows_left(missing: Missing) -> InvalidInputError:
    if missing == "drop":
        detail = "Every row has a missing cell, so dropping them leaves none. Set missing to impute."
        return InvalidInputError("no_rows", detail, "missing")
    return InvalidInputError("no_rows", "No row has a value in any feature. Send rows with values, or other features.")


def prepare_training(
    rows: Rows, options: PreprocessOptions, run: Run, moments_of: MomentsOf | None = None
) -> PreparedData:
    """With `moments_of`, the rows are a sample, and that function measures the whole."""
    named, columns, decimal, headers = isinstance(rows, Table), column_names(rows), None, {}
    if isinstance(rows, Table):
        headers = {name: header for header in columns if (name := tidy_name(header)) != header}
        frame = rows.frame.rename(tidy_name) if headers else rows.frame
        columns, decimal = frame.columns, settled(options.decimal, rows.decimal)
        rows = replace(rows, frame=frame, decimal=decimal)
    scale, missing = options.scale_for(named=named), options.missing_for(named=named)
    options = options.for_columns(columns, named=named)

    weights, truth = _weights(rows, options), _truth(rows, options)
    choice, (matrix, kept, notices, filled) = _encode(rows, options, weights, missing, run)
    if kept is not None:
        weights = weights[kept] if len(weights) else weights
        truth = None if truth is None else truth[kept]
        if not len(kept) or (len(weights) and not weights.any()):
            raise _no_rows_left(missing)

    unscaled = Preprocessor(
        features=[replace(f, header=headers[f.name]) if f.name in headers else f for f in choice.features],
        scaling=Scaling.identity(matrix.shape[1]),
        named=named,
        n_columns=len(columns),
        precision=matrix.dtype.name,
        missing=missing,
        markers=options.markers,
        decimal=None if decimal == "unclear" else decimal,
        id_column=options.id_column or choice.identifier,
        metric=options.metric,
    )
    scaling, skew_columns = learn_scaling(unscaled, Points.of(matrix, weights), filled, options, moments_of, run)
    preprocessor = replace(unscaled, scaling=scaling)
    ids = row_ids(as_table(rows).frame[preprocessor.id_column]) if preprocessor.id_column else None
    notices = [*notices, *_stray_notices(preprocessor, matrix, kept, ids)]

    is_ours = isinstance(rows, Table) or not np.may_share_memory(matrix, rows)
    points = Points.of(preprocessor.transform(matrix, run, kept, in_place=is_ours), weights)
    if scale == "none" and not options.feature_weights and options.metric not in SPHERICAL:
        notices = [*notices, *_dominance(preprocessor, points)]
    excluded = encode_excluded(as_table(rows), options, kept, run) if options.exclude else None
    return PreparedData(
        preprocessor, scale, skew_columns, points, kept, ids, truth, choice.ignored, notices, dict(filled), excluded
    )
