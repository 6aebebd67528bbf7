"""The way from a caller's rows to the space that is clustered. A model stores it, and `/predict` repeats it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Mask
from clusterd.core.metrics.distances import SPHERICAL, Metric, to_degrees
from clusterd.core.predictors.base import Predictor
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, listed
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoding import Encoded, Missing, encode, spans_of
from clusterd.preprocess.gaps import Gaps
from clusterd.preprocess.geometry import directions, to_unit_vectors
from clusterd.preprocess.scaling import Scaling
from clusterd.tables.rows import (
    ROW_NAMES,
    DecimalMark,
    Rows,
    Table,
    as_table,
    has_gaps,
    matrix_names,
    name_key,
    settled,
)


@dataclass(frozen=True)
class Preprocessor:
    """Encodes rows as numbers in the caller's units, and then scales those to *prepared* rows."""

    features: list[Encoder]
    scaling: Scaling  # over the encoded columns
    named: bool  # fitted on a table
    n_columns: int  # of the training rows, features or not
    precision: str  # what scaled rows are rounded to, so that a training row is prepared to the same bits again
    missing: Missing
    skips_missing: bool  # whether a row is judged by the cells that it has; else its fills count as values
    markers: list[str]
    decimal: DecimalMark | None
    id_column: str | None
    metric: Metric

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def spans(self) -> list[slice]:
        return spans_of(self.features)

    @cached_property
    def reads_numbers(self) -> bool:
        """Whether every feature is a column of numbers."""
        return all(feature.reads_numbers for feature in self.features)

    @cached_property
    def _passes_numbers(self) -> bool:
        return all(feature.passes_numbers for feature in self.features)

    @cached_property
    def _takes_all_in_order(self) -> bool:
        return self.names == matrix_names(self.n_columns)

    @cached_property
    def _is_scaled(self) -> bool:
        return not self.scaling.is_identity

    @property
    def is_linear(self) -> bool:
        """Whether the mean of prepared rows is their mean, prepared."""
        return self.scaling.is_linear and self.metric not in SPHERICAL

    def count_rows(self, rows: Rows) -> int:
        """Returns the number of rows. A flat list is one row, unless the model has a single feature."""
        return len(rows) if isinstance(rows, Table) or rows.ndim > 1 or len(self.features) == 1 else 1

    def encode(self, rows: Rows, run: Run) -> Encoded:
        """Encodes new rows. Columns match by name where both sides have names, and else by position."""
        rows = self._by_name(rows) if isinstance(rows, Table) else self._by_position(rows)
        if not isinstance(rows, Table):
            return Encoded(rows)
        if self.decimal:
            rows = replace(rows, decimal=settled(rows.decimal, self.decimal))
        return encode(rows, self.features, self.markers, self.missing, run, skips_missing=self.skips_missing)

    def _by_name(self, table: Table) -> Table:
        if self.named or set(self.names) <= set(map(name_key, table.frame.columns)):
            return table
        frame = table.frame.drop(ROW_NAMES, strict=False)
        self._require_width(frame.width)
        return replace(table, frame=frame.rename(dict(zip(frame.columns, self.names, strict=True))))

    def _by_position(self, matrix: Floats) -> Rows:
        """As it is, unless it needs a table's treatment."""
        if matrix.ndim == 1:
            matrix = matrix.reshape((-1, 1) if len(self.features) == 1 else (1, -1))
        if not self.named and matrix.shape[1] == self.n_columns and not self._takes_all_in_order:
            return as_table(matrix)  # laid out like the training matrix, of which options chose columns
        self._require_width(matrix.shape[1])
        if self._passes_numbers and not has_gaps(matrix):
            return matrix
        if categories := [feature.name for feature in self.features if not feature.reads_numbers]:
            detail = f"The model needs the text of {listed(categories)}. Send records, or name the columns."
            raise InvalidInputError("missing_feature", detail)
        return as_table(matrix, self.names)

    def _require_width(self, width: int) -> None:
        if width != len(self.features):
            raise InvalidInputError(
                "wrong_column_count",
                f"The model has {len(self.features)} feature(s), but these rows have {width} column(s). "
                f"Send {listed(self.names)}, in that order.",
            )

    def transform(self, encoded: Floats, run: Run, kept: Indices | None = None, *, in_place: bool = False) -> Floats:
        """Returns encoded rows in the space that is clustered, fills and all. `kept` numbers them, for messages."""
        if self.metric == "haversine":
            return to_unit_vectors(encoded, self.names, kept)
        if not self._is_scaled and self.metric != "cosine":
            return encoded
        out = encoded if in_place else np.empty(encoded.shape, self.precision)
        scaled = self.scaling.apply(encoded, out, run) if self._is_scaled else encoded
        return directions(scaled, out, kept, run) if self.metric == "cosine" else scaled

    def gaps(self, filled: Mapping[int, Mask]) -> Gaps | None:
        """Returns the cells that are to have no say in their rows' clusters, if there are any."""
        if not (filled and self.skips_missing):
            return None
        rows = np.flatnonzero(np.logical_or.reduce(list(filled.values())))
        missing = np.zeros((len(rows), self.spans[-1].stop), bool)
        for span in self.spans:
            if span.start in filled:
                missing[:, span] = filled[span.start][rows, None]
        return Gaps(rows, missing) if len(rows) else None

    def prepare(self, encoded: Encoded, predictor: Predictor, run: Run) -> Floats:
        """Returns encoded rows ready for the predictor: transformed, and completed where cells are missing."""
        prepared = self.transform(encoded.matrix, run, encoded.kept)
        if gaps := self.gaps(encoded.filled):
            prepared = prepared.copy() if prepared is encoded.matrix else prepared
            gaps.complete(prepared, predictor, run)
        return prepared

    def without_limits(self, encoded: Encoded, prepared: Floats, run: Run) -> Floats:
        """Returns prepared rows with each stray value as far out as it really is."""
        if not len(at := self.scaling.limited):
            return prepared
        is_stray = np.zeros(prepared.shape, bool)
        is_stray[:, at] = self.scaling.beyond_limits(encoded.matrix)
        if not is_stray.any():
            return prepared
        unlimited = replace(self, scaling=self.scaling.unlimited).transform(encoded.matrix, run, encoded.kept)
        return np.where(is_stray, unlimited, prepared)

    def unprepare(self, prepared: Doubles) -> Doubles:
        """Returns prepared rows as encoded ones. A cosine model's centres are directions, and stay of unit length."""
        return to_degrees(prepared) if self.metric == "haversine" else self.scaling.invert(prepared)

    def by_feature(self, parts: Doubles) -> Doubles:
        """Adds (rows, prepared columns) up to (rows, features). Not for haversine, whose columns mix them."""
        return np.add.reduceat(parts, [span.start for span in self.spans], axis=1)

    def in_user_units(self, prepared: Doubles) -> list[list[float | str]]:
        """Returns a value in the caller's terms for each feature of each prepared row."""
        return self.decode(self.unprepare(prepared))

    def decode(self, values: Floats) -> list[list[float | str]]:
        """Returns a value for each feature of each encoded row; for a category, its commonest level."""
        if self.reads_numbers:
            plain: list[list[float | str]] = values.tolist()
            return plain
        columns = (feature.decode(values[:, span]) for feature, span in zip(self.features, self.spans, strict=True))
        return [list(row) for row in zip(*columns, strict=True)]
