"""The Dask engine: k-means on a dataset that no one process holds.

Columns are judged on an even sample of all parts, and the search runs on a weighted summary of them. Exact
Lloyd steps over every part then finish the fit, and each part's labels go to a file of their own.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from distributed import Client, KilledWorker, as_completed
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from clusterd.core.algorithms.base import FitResult, Spec
from clusterd.core.algorithms.kmeans.lloyd import Step
from clusterd.core.arrays import Doubles, Points
from clusterd.core.fitting import Clustering, describe, fit
from clusterd.core.metrics.distances import on_sphere
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.rescaling import RescaledData
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, TooLargeError, UnavailableError, notice
from clusterd.jobs.dask.parts import Labelled, Part, get_ready
from clusterd.model.model import Model
from clusterd.preprocess.imputation import without_fills
from clusterd.preprocess.options import PreprocessOptions
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.preprocess.scaling import Moments, merge_moments
from clusterd.preprocess.training import PreparedData, prepare_training
from clusterd.storage.blobs import Blobs
from clusterd.storage.row_files import StoredRows, parts_of, stacked

Result = TypeVar("Result")

SAMPLE_ROWS, SAMPLE_CELLS = 200_000, 4_000_000
PASS_TOL = 3e-4


class DaskKMeans:
    """`rows` is the even sample, `numbers` their places in the dataset, and `training` their preparation."""

    def __init__(
        self, client: Client, stored: StoredRows, recipe: PreprocessOptions, seed: int, blobs: Blobs, run: Run
    ) -> None:
        self._client = client
        self._run = run
        self.n = sum(stored["sizes"])
        self._parts = [Part(blobs, part, (seed, at), recipe.weight_column) for at, part in enumerate(parts_of(stored))]
        self._share = min(SAMPLE_ROWS, SAMPLE_CELLS / len(stored["columns"])) / self.n
        drawn = self._each(Part.draw, self._share)
        starts = np.cumsum([0, *stored["sizes"]])
        self.numbers = np.concatenate([start + chosen for start, (chosen, _) in zip(starts, drawn, strict=False)])
        self.rows = stacked([rows for _, rows in drawn], stored)
        self.training: PreparedData = prepare_training(self.rows, recipe, run, self._moments)
        if len(self.rows) < self.n:
            judged = "Column roles, levels, medians, scores and the counts in warnings"
            self.training.notices.append(notice("judged_on_sample", f"{judged} come from {len(self.rows)} rows."))
        self.labelled: list[Labelled] = []

    def _each(self, task: Callable[..., Result], *arguments: object) -> list[Result]:
        """In the order of the parts, so that sums do not depend on which worker was quickest."""
        futures = self._client.map(partial(_on_part, task, arguments), self._parts, pure=False)
        for _ in as_completed(futures, loop=self._client.loop):
            self._run.on_progress(0)  # a chance to be cancelled
        results: list[Result] = self._client.gather(futures)
        return results

    def _moments(self, unscaled: Preprocessor) -> Moments:
        return merge_moments([moments for moments in self._each(Part.moments, unscaled) if moments])

    def summary(self) -> Points:
        rows, weights = zip(*self._each(Part.summary, self.training.preprocessor, self._share), strict=True)
        return Points.of(np.concatenate(rows), np.concatenate(weights))

    def _lloyd(self, centres: Doubles, unit: float, spec: Spec, tol: float, run: Run) -> FitResult:
        """The same steps as `core.lloyd`, without bounds, which tasks have nowhere to keep."""
        trace: list[Step] = []
        before = None
        while True:
            pulls = self._each(Part.pull, self.training.preprocessor, centres, unit)
            mass = np.sum([pull.mass for pull in pulls], axis=0)
            sums = np.sum([pull.sums for pull in pulls], axis=0)
            if not mass.all():
                reach, row = max(pull.farthest for pull in pulls)
                if reach == 0:
                    raise InvalidInputError(
                        "too_few_distinct_rows", f"There are fewer distinct rows than k={len(mass)}. Lower k."
                    )
                centres = np.where(np.arange(len(mass))[:, None] == mass.argmin(), row, centres)
                continue
            inertia = sum(pull.inertia for pull in pulls)
            labels = [pull.labels_digest for pull in pulls]
            converged = labels == before or bool(trace and tol > 0 and trace[-1].inertia - inertia <= tol * inertia)
            trace.append(Step(inertia, centres if spec.history else None))
            run.on_progress(len(trace) / (len(trace) + 10))
            if converged or len(trace) > spec.max_iter or (run.expired and len(trace) > 1):
                n_iter = min(spec.max_iter, len(trace) - (labels != before))
                return FitResult(
                    np.empty(0, np.int32),
                    NearestCentre.of(centres, spec.metric),
                    n_iter=n_iter,
                    converged=converged,
                    trace=trace,
                )
            means, before = centres + sums / mass[:, None], labels
            centres = on_sphere(means, centres) if spec.is_spherical else means

    def fit(self, spec: Spec, run: Run) -> Clustering:
        """The clustering of the sample, with the sizes and inertia of all rows."""
        run = run.within(spec.time_limit)
        rescaled = RescaledData.of(self.training.points)
        selection = None
        if spec.algorithm == "lloyd" and not isinstance(spec.init, str):
            start, choices = spec.init, {"n_init": 1}
        else:
            rough = fit(self.summary(), replace(spec, history=False), run.stage(0, 0.3))
            start = rough.centres
            choices = dict(rough.found.choices)
            selection = rough.selection
        usual_tol = 0.0 if spec.algorithm == "lloyd" else PASS_TOL
        tol = usual_tol if spec.tol is None else spec.tol
        found = self._lloyd(start / rescaled.unit, rescaled.unit, spec, tol, run.stage(0.3, 0.9))
        predictor = replace(found.predictor, unit=rescaled.unit)
        sizes = np.sum(self._each(Part.sizes, self.training.preprocessor, predictor), axis=0)
        found = found._replace(labels=predictor.nearest(rescaled.active.rows, run)[0], choices=choices | {"tol": tol})
        rng = np.random.default_rng(spec.seed)
        clustering = describe(rescaled, replace(spec, k=len(start)), found, selection, rng, run, sizes)
        self.labelled = self._each(Part.label, self.training.preprocessor, clustering.predictor)
        return clustering._replace(inertia=sum(part.inertia for part in self.labelled))

    def completed(self, model: Model) -> Model:
        """The sample's model, with the means and the label files of all rows."""
        files = [(part.n, *labelled.file) for part, labelled in zip(self._parts, self.labelled, strict=True)]
        means, gap_shares = np.sum([(part.sums, part.gaps) for part in self.labelled], axis=0) / model.sizes[:, None]
        means = without_fills(means, gap_shares, model.preprocessor)
        training_data = replace(model.require_training_data(), numbers=self.numbers, label_files=files)
        return replace(
            model, means=model.means if model.predictor.metric == "haversine" else means, training_data=training_data
        )


def _on_part(task: Callable[..., Result], arguments: tuple[Any, ...], part: Part) -> Result:
    get_ready()
    return task(part, *arguments)


@contextmanager
def connected(address: str) -> Iterator[Client]:
    unavailable = UnavailableError(
        "dask_unavailable", "The Dask scheduler does not answer. Try again, or set engine to local."
    )
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except OSError:
        raise unavailable from None
    with client:
        try:
            yield client
        except (CancelledError, ClosedClientError, CommClosedError):  # it was lost in mid-fit
            raise unavailable from None
        except KilledWorker:
            raise TooLargeError(
                "out_of_memory",
                "A part killed every Dask worker that loaded it. "
                "Upload smaller parts, or give the workers more memory.",
            ) from None
