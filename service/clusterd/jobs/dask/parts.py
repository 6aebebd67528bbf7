"""What a Dask task does with one part of a dataset. Each loads its own rows and is pure, so it can run twice."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Floats, Indices, Points
from clusterd.core.assignment import assign, packed, tally
from clusterd.core.coreset import CoresetSampler
from clusterd.core.metrics.distances import costs
from clusterd.core.predictors.base import Predictor
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run
from clusterd.core.warmup import warm_up
from clusterd.model.model import LabelledRows, pack_ids
from clusterd.model.stored import write_labels
from clusterd.preprocess.encoders.number import read_numbers
from clusterd.preprocess.encoding import Encoded
from clusterd.preprocess.imputation import count_missing
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.preprocess.scaling import Moments, column_moments
from clusterd.preprocess.training import check_weights
from clusterd.storage import artifacts
from clusterd.storage.artifacts import ArtifactRef
from clusterd.storage.blobs import Blobs
from clusterd.storage.row_files import StoredRows
from clusterd.storage.row_source import RowSource
from clusterd.tables.names import find_column
from clusterd.tables.rows import Rows, as_columns, as_table, column_names, take
from clusterd.tables.writers import among_all, row_ids

# Dask runs as many tasks as it has threads.
SERIAL = Run()


class PartialSums(NamedTuple):
    """A part's share of one Lloyd step."""

    sums: Doubles
    mass: Doubles
    inertia: float
    labels_digest: bytes
    farthest: tuple[float, list[float]]


class LabelledPart(NamedTuple):
    """Holds a part's label file, and its share of the model's totals."""

    file: ArtifactRef
    sums: Doubles  # of the encoded rows
    missing: Doubles  # how many of their cells were filled in
    inertia: float


@dataclass(frozen=True)
class DatasetPart:
    """Runs the tasks of a fit on one part of a dataset."""

    blobs: Blobs
    stored: StoredRows
    seed: Sequence[int]
    weight_column: str | None

    @property
    def n(self) -> int:
        """Returns the number of rows."""
        return self.stored["sizes"][0]

    def _rows(self) -> Rows:
        rows = RowSource(self.stored).load(self.blobs)
        return as_columns(rows) if isinstance(rows, np.ndarray) else rows

    def _column(self, rows: Rows, name: str) -> pl.Series:
        return as_table(rows).frame[find_column(name, column_names(rows), "A column option")]

    def _encoded(self, rows: Rows, preprocessor: Preprocessor) -> tuple[Points, Encoded]:
        encoded = preprocessor.encode(rows, SERIAL)
        if self.weight_column is None:
            return Points.of(encoded.matrix), encoded
        weights = read_numbers(self._column(rows, self.weight_column), (), preprocessor.decimal)
        check_weights(np.append(weights, 1), self.weight_column)
        return Points.of(encoded.matrix, weights if encoded.kept is None else weights[encoded.kept]), encoded

    def _prepared(self, preprocessor: Preprocessor, predictor: Predictor | None = None) -> Points:
        """Gaps are completed from the predictor's centres, or before there are any from other rows."""
        points, encoded = self._encoded(self._rows(), preprocessor)
        if predictor:
            return points.with_rows(preprocessor.prepare(encoded, predictor, SERIAL)).positive()
        rows = preprocessor.transform(encoded.matrix, SERIAL, encoded.kept)
        if gaps := preprocessor.gaps(encoded.filled):
            gaps.complete_from_neighbours(rows, points.weights, SERIAL)
        return points.with_rows(rows).positive()

    def draw(self, share: float) -> tuple[Indices, Rows]:
        """Returns a uniform sample of this share of the rows: their positions, and the rows."""
        size = min(self.n, math.ceil(share * self.n))
        chosen = np.sort(np.random.default_rng(self.seed).choice(self.n, size, replace=False))
        return chosen, take(self._rows(), chosen)

    def moments(self, preprocessor: Preprocessor) -> Moments | None:
        """Returns the moments of the encoded columns, or None if no row has any weight."""
        points = self._encoded(self._rows(), preprocessor)[0].positive()
        return column_moments(points, preprocessor.scaling, SERIAL) if points.n else None

    def summary(self, preprocessor: Preprocessor, share: float) -> tuple[Floats, Floats]:
        """Returns the rows and weights of a coreset of about this share of the rows."""
        sampler = CoresetSampler(self._prepared(preprocessor), np.random.default_rng(self.seed), SERIAL)
        sample = sampler.sample(math.ceil(share * self.n) + 100)
        return np.array(sample.rows), np.array(sample.each_weight())

    def partial_sums(self, preprocessor: Preprocessor, centres: Doubles, unit: float) -> PartialSums:
        """Assigns the rows to the centres, and returns their share of a Lloyd step."""
        predictor = replace(NearestCentre.of(centres), unit=unit)
        points = self._prepared(preprocessor, predictor)
        points = points.with_rows(predictor.rescale(points.rows))
        labels, squared = assign(points.rows, packed(centres), SERIAL)
        totals = tally(points, labels, centres, SERIAL)

        farthest = (float(squared.max()), points.rows[squared.argmax()].tolist()) if points.n else (0.0, [])
        inertia = float(points.weigh(squared).sum())
        return PartialSums(totals.sums, totals.mass, inertia, hashlib.sha256(labels.data).digest(), farthest)

    def sizes(self, preprocessor: Preprocessor, predictor: Predictor) -> Indices:
        """Counts the rows of each cluster."""
        encoded = preprocessor.encode(self._rows(), SERIAL)
        labels = predictor.predict(preprocessor.prepare(encoded, predictor, SERIAL), SERIAL)[0]
        return np.bincount(labels, minlength=len(predictor.ids))

    def label(self, preprocessor: Preprocessor, predictor: Predictor) -> LabelledPart:
        """Labels the rows into a file. One that a repeated task wrote in vain is named by no row, and is swept."""
        rows = self._rows()
        points, encoded = self._encoded(rows, preprocessor)
        labels, distances = predictor.predict(preprocessor.prepare(encoded, predictor, SERIAL), SERIAL)
        totals = tally(Points.of(points.rows), labels, np.zeros((len(predictor.ids), points.d)), SERIAL)

        ids = pack_ids(row_ids(self._column(rows, preprocessor.id_column)) if preprocessor.id_column else None)
        assigned = LabelledRows(
            among_all(labels, encoded.kept, self.n), among_all(distances, encoded.kept, self.n), ids
        )
        file = artifacts.save(self.blobs, write_labels(assigned))

        inertia = float(points.weigh(costs(distances, predictor.metric)).sum())
        return LabelledPart(file, totals.sums, count_missing(encoded.filled, labels, totals.sums.shape), inertia)


@cache
def warm_up_once() -> None:
    """Loads the kernels, under the same locks as any other process, since Dask workers may share a kernel cache."""
    warm_up()
