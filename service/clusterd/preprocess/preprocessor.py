"""The way from a caller's rows to the space that is clustered. A model stores it, and `/predict` repeats it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices
from clusterd.core.metrics.distances import SPHERICAL, Metric, to_degrees
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, listed
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoding import Encoded, Missing, encode, spans_of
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
        """Columns match by name where both sides have names, and else by position."""
        rows = self._by_name(rows) if isinstance(rows, Table) else self._by_position(rows)
        if not isinstance(rows, Table):
            return Encoded(rows)
        if self.decimal:
            rows = replace(rows, decimal=settled(rows.decimal, self.decimal))
        return encode(rows, self.features, self.markers, self.missing, run)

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
        """`kept` numbers the rows, for messages."""
        if self.metric == "haversine":
            return to_unit_vectors(encoded, self.names, kept)
        if not self._is_scaled and self.metric != "cosine":
            return encoded
        out = encoded if in_place else np.empty(encoded.shape, self.precision)
        scaled = self.scaling.apply(encoded, out, run) if self._is_scaled else encoded
        return directions(scaled, out, kept, run) if self.metric == "cosine" else scaled

    def unprepare(self, prepared: Doubles) -> Doubles:
        """Back to encoded columns. A cosine model's centres are directions, and stay of unit length."""
        return to_degrees(prepared) if self.metric == "haversine" else self.scaling.invert(prepared)

    def by_feature(self, parts: Doubles) -> Doubles:
        """(rows, prepared columns) added up to (rows, features). Not for haversine, whose columns mix them."""
        return np.add.reduceat(parts, [span.start for span in self.spans], axis=1)

    def in_user_units(self, prepared: Doubles) -> list[list[float | str]]:
        return self.decode(self.unprepare(prepared))

    def decode(self, values: Floats) -> list[list[float | str]]:
        """Returns a value for each feature of each encoded row; for a category, its commonest level."""
        if self.reads_numbers:
            plain: list[list[float | str]] = values.tolist()
            return plain
        columns = (feature.decode(values[:, span]) for feature, span in zip(self.features, self.spans, strict=True))
        return [list(row) for row in zip(*columns, strict=True)]
