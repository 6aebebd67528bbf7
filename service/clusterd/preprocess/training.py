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
from clusterd.preprocess.coordinates import coordinate_notices
from clusterd.preprocess.encoders.number import NumberEncoder, is_two_valued, read_numbers
from clusterd.preprocess.encoding import Encoded, Missing, encode
from clusterd.preprocess.excluded import ExcludedColumns, encode_excluded
from clusterd.preprocess.features import ColumnRoles, Ignored, choose_features
from clusterd.preprocess.options import PreprocessOptions
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.preprocess.scaling import Scale, Scaling
from clusterd.tables.purchases.recognition import purchase_log_notice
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
    """Training rows in the space that is clustered, with what was learnt on the way."""

    preprocessor: Preprocessor
    scale: Scale
    skew_columns: list[str] | None  # those whose logarithm `skew` took; None if it left the rows alone
    points: Points
    kept: Indices | None  # the rows that `points` holds, if some were dropped
    ids: pl.Series | None  # of all rows
    truth: pl.Series | None  # of the kept rows
    ignored: list[Ignored]
    notices: list[Notice]
    filled: Mapping[int, Mask]  # by a feature's first column, the rows that lack it
    excluded: ExcludedColumns | None  # of the kept rows

    def positions(self, among_points: Indices) -> Indices:
        """Returns where some rows of `points` stand among all rows."""
        return among_points if self.kept is None else self.kept[among_points]

    def ids_at(self, positions: Indices) -> list[str | int | float | None]:
        """Returns the ids of some rows, or for want of those their positions."""
        ids: list[str | int | float | None] = positions.tolist() if self.ids is None else self.ids[positions].to_list()
        return ids

    def named_rows(self, among_points: Indices) -> str:
        """Returns some rows of `points` as a message names them."""
        return f"{'rows' if self.ids is None else 'ids'} {listed(self.ids_at(self.positions(among_points)))}"

    def measured(self) -> Measured | None:
        """Returns the part of a table that is measurements, if there is any other: categories, flags and gaps."""
        preprocessor, rows = self.preprocessor, self.points.rows
        if preprocessor.metric == "haversine":
            return None
        spans = zip(preprocessor.features, preprocessor.spans, strict=True)
        columns = [span.start for feature, span in spans if feature.is_quantity]
        if preprocessor.named:
            columns = [column for column in columns if not is_two_valued(rows[:, column])]
        if len(columns) == self.points.d and not self.filled:
            return None
        gaps = [self.filled[column] for column in columns if column in self.filled]
        return Measured(
            columns, ~np.logical_or.reduce(gaps) if gaps else None, len(columns) / len(preprocessor.features)
        )


def check_weights(weights: Doubles, name: str) -> None:
    """Refuses weights that are missing, negative or all zero."""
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


def _stray_notice(data: PreparedData, rows: Indices) -> Notice:
    preprocessor = data.preprocessor
    spans = zip(preprocessor.names, preprocessor.spans, strict=True)
    names = [name for name, span in spans if span.start in preprocessor.scaling.limited]
    message = (
        f"{len(rows)} row(s) lie far beyond all others in {listed(names)}: {data.named_rows(rows)}. They are clustered "
        "as if they lay at the end of the others. Check them, or set skew to none to take them as they are."
    )
    return notice("stray_values", message, "skew")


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
    skips = options.skips_missing(named=isinstance(rows, Table))
    return choice, encode(table, choice.features, options.markers, missing, run, skips_missing=skips, fitting=True)


def _advice_on_logs(rows: Rows, options: PreprocessOptions) -> list[Notice]:
    """Points a purchase log to its own route. A caller who names the features knows what the rows are."""
    advice = purchase_log_notice(rows) if isinstance(rows, Table) and not options.features else None
    return [advice] if advice else []


def _no_rows_left(missing: Missing) -> InvalidInputError:
    if missing == "drop":
        detail = "Every row has a missing cell, so dropping them leaves none. Set missing to impute."
        return InvalidInputError("no_rows", detail, "missing")
    return InvalidInputError("no_rows", "No row has a value in any feature. Send rows with values, or other features.")


def prepare_training(
    rows: Rows, options: PreprocessOptions, run: Run, moments_of: MomentsOf | None = None
) -> PreparedData:
    """Learns a preprocessor and prepares the rows. With `moments_of`, they are a sample, and it measures the whole."""
    named, columns, decimal, headers = isinstance(rows, Table), column_names(rows), None, {}
    if isinstance(rows, Table):
        headers = {name: header for header in columns if (name := tidy_name(header)) != header}
        frame = rows.frame.rename(tidy_name) if headers else rows.frame
        columns, decimal = frame.columns, settled(options.decimal, rows.decimal)
        rows = replace(rows, frame=frame, decimal=decimal)
    scale, missing = options.scale_for(named=named), options.missing_for(named=named)
    options = options.for_columns(columns, named=named)

    weights, truth = _weights(rows, options), _truth(rows, options)
    try:
        choice, (matrix, kept, notices, filled) = _encode(rows, options, weights, missing, run)
    except InvalidInputError as error:
        detail = " ".join([error.detail, *(advice["message"] for advice in _advice_on_logs(rows, options))])
        raise InvalidInputError(error.code, detail, error.option) from None
    if kept is not None:
        weights = weights[kept] if len(weights) else weights
        truth = None if truth is None else truth[kept]
        if not len(kept) or (len(weights) and not weights.any()):
            raise _no_rows_left(missing)

    notices = [*notices, *coordinate_notices([feature.name for feature in choice.features], matrix, options.metric)]

    unscaled = Preprocessor(
        features=[replace(f, header=headers[f.name]) if f.name in headers else f for f in choice.features],
        scaling=Scaling.identity(matrix.shape[1]),
        named=named,
        n_columns=len(columns),
        precision=matrix.dtype.name,
        missing=missing,
        skips_missing=options.skips_missing(named=named),
        markers=options.markers,
        decimal=None if decimal == "unclear" else decimal,
        id_column=options.id_column or choice.identifier,
        metric=options.metric,
    )
    scaling, skew_columns = learn_scaling(unscaled, Points.of(matrix, weights), filled, options, moments_of, run)
    preprocessor = replace(unscaled, scaling=scaling)
    strays = np.flatnonzero(scaling.beyond_limits(matrix).any(axis=1))

    is_ours = isinstance(rows, Table) or not np.may_share_memory(matrix, rows)
    prepared = preprocessor.transform(matrix, run, kept, in_place=is_ours)
    if gaps := preprocessor.gaps(filled):
        gaps.complete_from_neighbours(prepared, weights, run)

    data = PreparedData(
        preprocessor=preprocessor,
        scale=scale,
        skew_columns=skew_columns,
        points=Points.of(prepared, weights),
        kept=kept,
        ids=row_ids(as_table(rows).frame[preprocessor.id_column]) if preprocessor.id_column else None,
        truth=truth,
        ignored=choice.ignored,
        notices=list(notices),
        filled=dict(filled),
        excluded=encode_excluded(as_table(rows), options, kept, run) if options.exclude else None,
    )
    if any(column["reason"] == "date" for column in choice.ignored):
        data.notices[:0] = _advice_on_logs(rows, options)
    if len(strays):
        data.notices.append(_stray_notice(data, strays))
    if scale == "none" and not options.feature_weights and options.metric not in SPHERICAL:
        data.notices.extend(_dominance(preprocessor, data.points))
    return data
