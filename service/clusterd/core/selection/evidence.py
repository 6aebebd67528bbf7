"""What the data says about each k: the usual scores, and three checks against chance."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.base import Estimator
from clusterd.core.arrays import Floats, Indices, Labels, Points
from clusterd.core.assignment import tally
from clusterd.core.coreset import CoresetSampler
from clusterd.core.duplicates import count_distinct
from clusterd.core.metrics.agreement import adjusted_rand, contingency
from clusterd.core.metrics.distances import costs, from_chord, on_sphere
from clusterd.core.metrics.scores import calinski_harabasz, davies_bouldin, measure
from clusterd.core.metrics.silhouette import EXACT_ROWS, silhouettes
from clusterd.core.predictors.base import distances_to
from clusterd.core.run import Run
from clusterd.core.seeding import Workspace
from clusterd.core.selection.chance import is_curved, noise_like, valley_counts
from clusterd.core.selection.method_sweep import MethodSweep
from clusterd.core.selection.sweep import Cut, Sweep

# The main sweep's sample holds about this many cells, within these numbers of rows.
SAMPLE_CELLS, FEWEST_ROWS, MOST_ROWS = 600_000, EXACT_ROWS, 16_000
CHECK_ROWS, ROWS_PER_CLUSTER = EXACT_ROWS, 16
MAIN_WORK, HALF_WORK, CHECK_WORK = 1.5e8, 2.5e7, 1e7
# References are many where they are cheap, for that is where they scatter most.
REFERENCE_ROWS, FEWEST_REFERENCES, MOST_REFERENCES = 3000, 3, 20


class Evidence(NamedTuple):
    k: int
    inertia: float
    silhouette: float | None = None
    eigengap: float | None = None  # a method's own measure, for clusters that need not be compact
    calinski_harabasz: float | None = None
    davies_bouldin: float | None = None
    gap: float = 0.0  # how much lower the log inertia is than that of uniform noise
    gap_error: float = 0.0
    stability: float | None = None  # how far fits to two halves of the rows agree
    valley: float = 0.0  # how much sparser rows are between neighbouring centres, in standard errors

    @property
    def width(self) -> float:
        """What k is judged by."""
        if self.silhouette is None:
            return -1.0
        return self.silhouette if self.eigengap is None else self.eigengap


class Study:
    """Sweeps of the data, of its two halves, and of uniform references, kept so that the range can grow."""

    def __init__(self, points: Points, estimator: Estimator, most: int, rng: np.random.Generator, run: Run) -> None:
        check_rows = max(CHECK_ROWS, ROWS_PER_CLUSTER * most // 2)
        size = max(ROWS_PER_CLUSTER * most, int(np.clip(SAMPLE_CELLS / (points.d + 20), FEWEST_ROWS, MOST_ROWS)))
        if estimator.is_plain_kmeans:
            self.sample = CoresetSampler(points, rng, run).sample(size)
        else:  # trimming and size limits count rows, so none may be favoured
            drawn = points.part(np.sort(rng.choice(points.n, min(points.n, check_rows), replace=False)))
            weights = drawn.each_weight() * points.n / drawn.n
            self.sample = drawn if drawn.n == points.n else Points.of(drawn.rows, weights)
        self.n = points.n
        self._estimator = estimator
        shuffled = rng.permutation(self.sample.n)
        self._checked: Indices = np.sort(shuffled[:check_rows])
        checked = self.sample.part(self._checked)
        self.distinct = count_distinct(self.sample.rows, self.sample.n)

        def sweep(rows: Points, work: float) -> Sweep | MethodSweep:
            if estimator.is_plain_kmeans:
                return Sweep(rows, work, rng.spawn(1)[0])
            return MethodSweep(rows, estimator, rows.n / points.n, most, rng.spawn(1)[0])

        self._main = sweep(self.sample, MAIN_WORK)
        self._halves = [sweep(self.sample.part(shuffled[half::2][:check_rows]), HALF_WORK) for half in (0, 1)]
        # Few rows are easier to cut than many, so the data meets the references at one size, and by one method.
        is_comparable = checked.n == self.sample.n and estimator.is_plain_kmeans
        self._compared = self._main if is_comparable else Sweep(checked, CHECK_WORK, rng.spawn(1)[0])
        count = int(np.clip(REFERENCE_ROWS // checked.n, FEWEST_REFERENCES, MOST_REFERENCES))
        self._is_curved = estimator.options.is_spherical and is_curved(checked)
        references = noise_like(checked, count, rng, curved=self._is_curved)
        self._references = [
            Sweep(noise, CHECK_WORK * FEWEST_REFERENCES / count, rng.spawn(1)[0]) for noise in references
        ]
        self._pairs = Workspace.of(checked, np.float64)

    @property
    def silhouette_rows(self) -> int:
        return len(self._checked)

    def examine(self, ks: Sequence[int], run: Run) -> list[Evidence]:
        sweeps = list(dict.fromkeys([self._main, self._compared, *self._halves, *self._references]))

        def solve(sweep: Sweep | MethodSweep) -> None:
            sweep.solve(ks, run.stage(0, 0))
            if sweep is self._main or sweep in self._halves:
                sweep.reconsider(run.stage(0.5, 0.5))

        run.map(solve, sweeps)
        labellings = [self._main.cuts[k].labels[self._checked] for k in ks]
        means = np.average(silhouettes(self._pairs, labellings, run), 1, self._pairs.points.each_weight())
        return run.map(lambda scored: self._evidence(*scored), list(zip(ks, means.tolist(), strict=True)))

    def label(self, rows: Floats, k: int) -> Labels:
        """By the cut at an examined k."""
        return self._main.cuts[k].predictor.nearest(rows, Run())[0]

    def _evidence(self, k: int, silhouette: float) -> Evidence:
        cut = self._main.cuts[k]
        if k == 1:
            return Evidence(k, self._inertia(cut))
        evidence = Evidence(k, self._inertia(cut), eigengap=cut.eigengap, **self._gap(k), **self._resampled(k))
        if k >= self.n:
            return evidence
        means = tally(self.sample, cut.labels, cut.centres, Run()).means()
        clusters, spreads = measure(self.sample, cut.labels, means, Run())
        return evidence._replace(
            silhouette=silhouette,
            calinski_harabasz=calinski_harabasz(clusters, self.n),
            davies_bouldin=davies_bouldin(means, spreads, Run()),
        )

    def _inertia(self, cut: Cut) -> float:
        metric = self._estimator.options.metric
        if metric == "euclidean":
            return cut.inertia
        centres = on_sphere(cut.centres, cut.centres) if self._estimator.options.is_spherical else cut.centres
        distances = from_chord(distances_to(self.sample.rows, centres, cut.labels, metric, Run()), metric)
        return float(self.sample.weigh(costs(distances, metric)).sum())

    def _gap(self, k: int) -> dict[str, float]:
        """After Tibshirani, Walther and Hastie."""

        def fall(sweep: Sweep | MethodSweep) -> float:
            return float(np.log(max(sweep.cuts[k].inertia / (sweep.cuts[1].inertia or 1), 1e-30)))

        by_chance = np.array([fall(reference) for reference in self._references])
        error = by_chance.std(ddof=1) * np.sqrt(1 + 1 / len(by_chance))
        return {"gap": float(by_chance.mean() - fall(self._compared)), "gap_error": float(error)}

    def _resampled(self, k: int) -> dict[str, float]:
        labellings = [half.cuts[k].predictor.nearest(self._pairs.points.rows, Run())[0] for half in self._halves]
        counts = [valley_counts(fitted.cuts[k].centres, rest.points) for fitted, rest in permutations(self._halves)]
        shortfall, variance = np.sum(counts, axis=0)
        return {
            "stability": adjusted_rand(contingency(*labellings)),
            "valley": 0.0 if self._is_curved else float(shortfall / np.sqrt(variance or 1)),
        }
