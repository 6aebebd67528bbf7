"""Drives k-means over the parts of a dataset.

Columns are judged on an even sample of all parts, and the search runs on a weighted summary of them. Exact
Lloyd steps over every part then finish the fit, and each part's labels go to a file of their own.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from distributed import Client, KilledWorker, as_completed
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from clusterd.core.algorithms.base import Estimator, FitResult
from clusterd.core.arrays import Doubles, Points
from clusterd.core.descent import Descent, StepResult, descend
from clusterd.core.fitting import Clustering, fit, measure_result
from clusterd.core.metrics.distances import on_sphere
from clusterd.core.predictors.base import Predictor
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.rescaling import RescaledData
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, TooLargeError, UnavailableError, notice
from clusterd.jobs.dask.parts import DatasetPart, LabelledPart, PartialSums, warm_up_once
from clusterd.jobs.kinds import JobSpec
from clusterd.model.model import Model
from clusterd.preprocess.imputation import without_fills
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.preprocess.scaling import Moments, merge_moments
from clusterd.preprocess.training import PreparedData, prepare_training
from clusterd.schemas.options import ClusteringOptions
from clusterd.storage.blobs import Blobs
from clusterd.storage.row_files import StoredRows, parts_of, stacked

T = TypeVar("T")

SAMPLE_ROWS, SAMPLE_CELLS = 200_000, 4_000_000


class _PartsStepper:
    """Lloyd's steps over parts. They use no bounds, which tasks have nowhere to keep."""

    def __init__(self, sums_at: Callable[[Doubles], list[PartialSums]], start: Doubles, *, is_spherical: bool) -> None:
        self._sums_at, self._is_spherical = sums_at, is_spherical
        self._move_to(start)

    def _move_to(self, centres: Doubles) -> None:
        """Labels all rows, after giving each empty cluster the farthest row that is left."""
        while True:
            parts = self._sums_at(centres)
            mass = np.sum([part.mass for part in parts], axis=0)
            if mass.all():
                break
            reach, row = max(part.farthest for part in parts)
            if reach == 0:
                detail = f"There are fewer distinct rows than k={len(mass)}. Lower k."
                raise InvalidInputError("too_few_distinct_rows", detail, "k")
            centres = np.where(np.arange(len(mass))[:, None] == mass.argmin(), row, centres)

        self.centres, self.inertia = centres, sum(part.inertia for part in parts)
        self._means = centres + np.sum([part.sums for part in parts], axis=0) / mass[:, None]
        self._labels = [part.labels_digest for part in parts]

    def step(self) -> StepResult:
        before = self._labels
        self._move_to(on_sphere(self._means, self.centres) if self._is_spherical else self._means)
        return StepResult(changed_labels=self._labels != before)


class DaskKMeans:
    """Fits k-means to a dataset on a Dask cluster. `rows` is an even sample of it, and `data` those rows prepared."""

    def __init__(self, client: Client, stored: StoredRows, options: ClusteringOptions, blobs: Blobs, run: Run) -> None:
        self._client, self._run = client, run
        self.n = sum(stored["sizes"])
        self._parts = [
            DatasetPart(blobs, part, (options.seed, at), options.weight_column)
            for at, part in enumerate(parts_of(stored))
        ]

        self._share = min(SAMPLE_ROWS, SAMPLE_CELLS / len(stored["columns"])) / self.n
        drawn = self._each(DatasetPart.draw, self._share)
        starts = np.cumsum([0, *stored["sizes"]])
        self._numbers = np.concatenate([start + chosen for start, (chosen, _) in zip(starts, drawn, strict=False)])
        self.rows = stacked([rows for _, rows in drawn], stored)

        self.data: PreparedData = prepare_training(self.rows, options, run, self._moments)
        if len(self.rows) < self.n:
            judged = "Column roles, levels, medians, scores and the counts in warnings"
            self.data.notices.append(notice("judged_on_sample", f"{judged} come from {len(self.rows)} rows."))

    @classmethod
    @contextmanager
    def connected(cls, spec: JobSpec, options: ClusteringOptions, blobs: Blobs, run: Run) -> Iterator[Self]:
        """Opens a job's dataset on the cluster, and reports Dask's failures in the caller's terms."""
        detail = "The Dask scheduler does not answer. Try again, or set engine to local."
        unavailable = UnavailableError("dask_unavailable", detail, "engine")
        try:
            client = Client(spec.dask_address or "", timeout=10, set_as_default=False)
        except OSError:
            raise unavailable from None

        with client:
            try:
                yield cls(client, spec.rows, options, blobs, run)
            except (CancelledError, ClosedClientError, CommClosedError):  # it was lost in mid-fit
                raise unavailable from None
            except KilledWorker:
                remedy = "Upload smaller parts, or give the workers more memory."
                raise TooLargeError(
                    "out_of_memory", f"A part killed every Dask worker that loaded it. {remedy}"
                ) from None

    def _each(self, task: Callable[..., T], *arguments: object) -> list[T]:
        """Runs a task on every part. Results are in their order, so that sums do not depend on who was quickest."""
        futures = self._client.map(partial(_on_part, task, arguments), self._parts, pure=False)
        for _ in as_completed(futures, loop=self._client.loop):
            self._run.on_progress(0)  # a chance to be cancelled
        results: list[T] = self._client.gather(futures)
        return results

    def _moments(self, unscaled: Preprocessor) -> Moments:
        return merge_moments([moments for moments in self._each(DatasetPart.moments, unscaled) if moments])

    def summary(self) -> Points:
        """Returns a weighted sample that stands in for all prepared rows."""
        rows, weights = zip(*self._each(DatasetPart.summary, self.data.preprocessor, self._share), strict=True)
        return Points.of(np.concatenate(rows), np.concatenate(weights))

    def fit(self, estimator: Estimator, run: Run) -> Clustering:
        """Returns the clustering of the sample, with the centres and sizes of all rows."""
        options, traits, preprocessor = estimator.options, estimator.algorithm.kmeans, self.data.preprocessor
        assert traits is not None
        run, data = run.within(options.time_limit), RescaledData.of(self.data.points)

        start, choices, selection = options.start, {"n_init": 1}, None
        if isinstance(start, str) or not traits.is_textbook:
            measured = None if options.fixed_k else self.data.measured()
            rough = fit(self.summary(), estimator.with_options(history=False), run.stage(0, 0.3), measured)
            start, choices, selection = rough.centres, rough.choices, rough.selection

        def sums_at(centres: Doubles) -> list[PartialSums]:
            return self._each(DatasetPart.partial_sums, preprocessor, centres, data.unit)

        tol = traits.dask_tol if options.tol is None else options.tol
        stepper = _PartsStepper(sums_at, start / data.unit, is_spherical=options.is_spherical)
        ending = descend(stepper, Descent(options.max_iter, tol, history=options.history), run.stage(0.3, 0.9))

        predictor = NearestCentre.of(stepper.centres, options.metric)
        labels = predictor.nearest(data.active.rows, run)[0]
        result = FitResult(labels, predictor, ending.n_iter, ending.converged, choices | {"tol": tol}, ending.trace)
        clustering = measure_result(data, result, np.random.default_rng(options.seed), run)
        sizes = np.sum(self._each(DatasetPart.sizes, preprocessor, clustering.predictor), axis=0)
        return clustering._replace(sizes=sizes, selection=selection)

    def label(self, predictor: Predictor) -> list[LabelledPart]:
        """Labels every part, each into a file of its own. The predictor's ids must count from 0."""
        return self._each(DatasetPart.label, self.data.preprocessor, predictor)

    def completed(self, model: Model, labelled: list[LabelledPart]) -> Model:
        """Returns the sample's model, with the means and the label files of all rows."""
        files = [(part.n, *one.file) for part, one in zip(self._parts, labelled, strict=True)]
        training_data = replace(model.require_training_data(), numbers=self._numbers, label_files=files)
        if model.predictor.metric == "haversine":
            return replace(model, training_data=training_data)

        means, missing_shares = np.sum([(one.sums, one.missing) for one in labelled], axis=0) / model.sizes[:, None]
        means = without_fills(means, missing_shares, model.preprocessor)
        return replace(model, means=means, training_data=training_data)


def _on_part(task: Callable[..., T], arguments: tuple[Any, ...], part: DatasetPart) -> T:
    warm_up_once()
    return task(part, *arguments)
