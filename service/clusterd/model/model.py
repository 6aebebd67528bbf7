"""A fitted model in memory."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusterd.core.anomalies.detector import Detector
from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Mask
from clusterd.core.predictors.base import Predictor
from clusterd.core.run import Run
from clusterd.errors import ConflictError
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoding import Encoded
from clusterd.preprocess.preprocessor import Preprocessor


@dataclass(frozen=True)
class LabelledRows:
    """Rows with their clusters."""

    labels: Labels  # cluster ids; -1 is noise, and -2 a dropped row
    distances: Floats
    packed_ids: bytes  # the rows' ids, if they have any, as an Arrow stream

    @cached_property
    def ids(self) -> pl.Series | None:
        """The rows' ids, if they have any."""
        return pl.read_ipc_stream(self.packed_ids).to_series() if self.packed_ids else None


class ExcludedSummary(NamedTuple):
    """What a model knows of the columns that were kept out of its fit. NaN is a missing quantity."""

    encoders: list[Encoder]
    means: Doubles  # (k, encoded columns), by rising id
    sample: Doubles  # of the sampled rows


@dataclass(frozen=True)
class TrainingData(LabelledRows):
    """What a model keeps of its training rows. An export leaves it out.

    After a fit on Dask these are an even sample, and all labels are in `label_files`.
    """

    sample_rows: Indices  # some rows of every cluster
    sample: Floats  # those rows, encoded but not scaled
    sample_missing: dict[int, Mask]  # for a column of `sample`, the rows whose number was filled in
    inertias: Doubles  # at each iteration
    history: Doubles  # (iterations, k, d): the prepared centres by rising id, if they were asked for
    excluded: ExcludedSummary | None = None
    numbers: Indices | None = None  # each row's place in the dataset, if they are a sample
    label_files: Sequence[tuple[int, str, str, int]] = ()  # rows, key, SHA-256 and bytes

    def places(self, rows: Indices) -> list[int]:
        """Returns where some of these rows stand among all training rows."""
        numbers: list[int] = (rows if self.numbers is None else self.numbers[rows]).tolist()
        return numbers

    def names(self, rows: Indices) -> list[str | int | float | None]:
        """Returns the ids of some rows, or for want of those their places."""
        return list(self.places(rows)) if self.ids is None else self.ids[rows].to_list()


class Sample(NamedTuple):
    """The kept rows, weighted so that each cluster has its true size."""

    rows: Indices
    encoded: Floats
    prepared: Floats
    labels: Labels
    weights: Doubles
    is_whole: bool


def pack_ids(ids: pl.Series | None) -> bytes:
    """Returns row ids as an Arrow stream, which is how a model keeps them."""
    buffer = io.BytesIO()
    if ids is not None:
        ids.to_frame("id").write_ipc_stream(buffer)
    return buffer.getvalue()


@dataclass(frozen=True)
class Model:
    """A fitted model. Arrays with a row for each cluster are in the order of rising id."""

    algorithm: str
    preprocessor: Preprocessor
    predictor: Predictor
    sizes: Indices
    means: Doubles  # of the encoded rows, each counted once, without the cells that were filled in
    next_id: int  # above every id that this model or one before it has used
    contamination: float
    follows_predictor: bool  # False under size limits, where a training row may not be with its nearest centre
    detector: Detector | None  # of an exported model; a fitted one derives its own from its sample
    training_data: TrainingData | None

    @cached_property
    def cluster_ids(self) -> Labels:
        """The ids of the clusters, rising."""
        return np.sort(self.predictor.ids)

    @cached_property
    def derived(self) -> dict[str, Any]:
        """What other modules have computed from this model, and would not compute again."""
        return {}

    def require_training_data(self) -> TrainingData:
        """Returns what the model keeps of its training rows, or refuses if it was imported."""
        if self.training_data is None:
            raise ConflictError(
                "no_training_rows",
                "This model was imported, and an export holds no training rows. Ask the server that fitted it.",
            )
        return self.training_data

    @cached_property
    def n_rows(self) -> int:
        """The number of training rows that are in a cluster or are noise."""
        return int(self.sizes.sum() + np.count_nonzero(self.require_training_data().labels == -1))

    @cached_property
    def sample(self) -> Sample:
        """The kept rows, prepared and weighted."""
        training_data = self.require_training_data()
        labels = training_data.labels[training_data.sample_rows]
        _, strata, counts = np.unique(labels, return_inverse=True, return_counts=True)
        sizes = np.append(self.sizes, self.n_rows - self.sizes.sum())
        weights = sizes[np.where(labels < 0, -1, np.searchsorted(self.cluster_ids, labels))] / counts[strata]
        encoded = Encoded(training_data.sample, filled=training_data.sample_missing)
        prepared = self.preprocessor.prepare(encoded, self.predictor, Run())
        return Sample(
            training_data.sample_rows, training_data.sample, prepared, labels, weights, len(labels) == self.n_rows
        )
