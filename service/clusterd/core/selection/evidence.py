"""What the data says about each k: the usual scores, and those that the choice of k goes by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.base import Estimator
from clusterd.core.algorithms.kmeans.projection import principal_axes
from clusterd.core.arrays import Doubles, Floats, Labels, Mask, Points
from clusterd.core.assignment import tally
from clusterd.core.coreset import CoresetSampler
from clusterd.core.duplicates import count_distinct
from clusterd.core.metrics.agreement import adjusted_rand, contingency
from clusterd.core.metrics.distances import costs, from_chord, on_sphere
from clusterd.core.metrics.scores import calinski_harabasz, davies_bouldin, measure
from clusterd.core.metrics.silhouette import EXACT_ROWS, silhouettes
from clusterd.core.predictors.base import distances_to
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run
from clusterd.core.seeding import Workspace
from clusterd.core.selection.chance import is_curved, noise_like
from clusterd.core.selection.method_sweep import MethodSweep
from clusterd.core.selection.separation import separations
from clusterd.core.selection.sweep import Cut, Sweep

# The main sweep's sample holds about this many cells, within these numbers of rows.
SAMPLE_CELLS, FEWEST_ROWS, MOST_ROWS = 600_000, EXACT_ROWS, 16_000
CHECK_ROWS, ROWS_PER_CLUSTER = EXACT_ROWS, 16
MAIN_WORK, HALF_WORK, CHECK_WORK = 1.5e8, 1.5e7, 1e7
# References are many where they are cheap, for that is where they scatter most.
REFERENCE_ROWS, FEWEST_REFERENCES, MOST_REFERENCES = 3000, 3, 20
# The stability of a few clusters depends on the luck of one split, so up to this k it is a mean over several.
SPLITS, FEW_CLUSTERS = 3, 8
# Many rows of over twice this width are searched along so many principal axes.
VIEW_AXES, VIEW_ROWS = 48, 1000
# A cluster is tiny below this share of the rows, and a mere stray or two if it also has fewer rows than this.
TINY_SHARE, GROUP_ROWS = 0.05, 5
SHARPEST_ELBOW = 100.0


class Evidence(NamedTuple):
    """The scores of one k. Those that it does not define are None."""

    k: int
    inertia: float
    silhouette: float | None = None
    calinski_harabasz: float | None = None
    davies_bouldin: float | None = None
    gap: float = 0.0  # how much lower the log inertia is than that of uniform noise
    gap_error: float = 0.0
    stability: float | None = None  # how far fits to two halves of the rows agree
    separation: float | None = None  # of the median cluster from its neighbour, in standard deviations
    least_separation: float | None = None
    elbow: float | None = None  # how many times faster inertia falls up to this k than after it
    smallest_share: float = 1.0
    strays: int = 0  # clusters of too few rows to be a group
    eigengap: float | None = None  # a method's own measure, for clusters that need not be compact


def _sample(points: Points, estimator: Estimator, most: int, rng: np.random.Generator, run: Run) -> Points:
    """Draws weighted rows that stand for all, and are enough for `most` clusters."""
    if estimator.is_plain_kmeans:
        size = int(np.clip(SAMPLE_CELLS / (points.d + 20), FEWEST_ROWS, MOST_ROWS))
        return CoresetSampler(points, rng, run).sample(max(ROWS_PER_CLUSTER * most, size))

    # Trimming and size limits count rows, so none may be favoured.
    size = min(points.n, max(CHECK_ROWS, ROWS_PER_CLUSTER * most // 2))
    drawn = points.part(np.sort(rng.choice(points.n, size, replace=False)))
    return drawn if drawn.n == points.n else Points.of(drawn.rows, drawn.each_weight() * points.n / drawn.n)


def _narrow_view(sample: Points, rng: np.random.Generator) -> Points:
    """Returns wide rows as seen along their strongest directions, and other rows as they are."""
    if sample.d <= 2 * VIEW_AXES or sample.n < VIEW_ROWS:
        return sample
    offsets = sample.rows - sample.rows.mean(axis=0, dtype=np.float64)
    offsets = (offsets / (np.abs(offsets).max() or 1)).astype(np.float32)
    view = sample.with_rows(offsets @ principal_axes(offsets, VIEW_AXES, rng)[0]) if offsets.any() else sample
    # A far stray can leave the other rows too small to see beside it.
    return view if view.d == VIEW_AXES else sample


def _are_groups(labels: Labels, sizes: Doubles) -> Mask:
    """Tells which clusters are more than a few stray rows."""
    counts = np.bincount(labels, minlength=len(sizes))
    are_groups: Mask = (counts >= GROUP_ROWS) | ((counts > 1) & (sizes >= TINY_SHARE * sizes.sum()))
    return are_groups


class Study:
    """Sweeps of the data, of its halves, and of uniform references, kept so that the range can grow."""

    def __init__(self, points: Points, estimator: Estimator, most: int, rng: np.random.Generator, run: Run) -> None:
        self.n, self._estimator = points.n, estimator
        self.sample = _sample(points, estimator, most, rng, run)
        self.distinct = count_distinct(self.sample.rows, self.sample.n)
        self._view = view = _narrow_view(self.sample, rng) if estimator.is_plain_kmeans else self.sample
        self._cuts: dict[int, Cut] = {}

        check_rows = max(CHECK_ROWS, ROWS_PER_CLUSTER * most // 2)
        self._checked = np.sort(rng.permutation(view.n)[:check_rows])
        self._checked_view = checked = view.part(self._checked)
        self._pairs = Workspace.of(self.sample.part(self._checked), np.float64)

        def sweep(rows: Points, work: float) -> Sweep | MethodSweep:
            if estimator.is_plain_kmeans:
                return Sweep(rows, work, rng.spawn(1)[0])
            return MethodSweep(rows, estimator, rows.n / points.n, most, rng.spawn(1)[0])

        self._main = sweep(view, MAIN_WORK)
        shuffles = [rng.permutation(view.n) for _ in range(SPLITS if estimator.is_plain_kmeans else 1)]
        self._halves = [sweep(view.part(rows[half::2][:check_rows]), HALF_WORK) for rows in shuffles for half in (0, 1)]

        # Few rows are easier to cut than many, so the data meets the references at one size, and by one method.
        is_comparable = checked.n == view.n and estimator.is_plain_kmeans
        self._compared = self._main if is_comparable else Sweep(checked, CHECK_WORK, rng.spawn(1)[0])
        count = int(np.clip(REFERENCE_ROWS // checked.n, FEWEST_REFERENCES, MOST_REFERENCES))
        references = noise_like(checked, count, rng, curved=estimator.options.is_spherical and is_curved(checked))
        work = CHECK_WORK * FEWEST_REFERENCES / count
        self._references = [Sweep(noise, work, rng.spawn(1)[0]) for noise in references]

    @property
    def silhouette_rows(self) -> int:
        return len(self._checked)

    def probe(self, ks: Sequence[int], run: Run) -> list[Evidence]:
        """Returns what the main sweep alone shows of these k, which rise. Each elbow is among them."""
        self._solve([self._main], ks, run)
        rows = run.map(self._evidence, ks)
        return [row._replace(elbow=self._elbow(*ks[at - 1 : at + 2])) for at, row in enumerate(rows[1:-1], start=1)]

    def examine(self, ks: Sequence[int], run: Run) -> list[Evidence]:
        """Returns every score of these k, which rise. An elbow needs the k before, and the two after."""
        self._solve([self._main, *self._halves, self._compared, *self._references], ks, run)
        rows = run.map(self._evidence, ks)
        labellings = [self._cuts[k].labels[self._checked] for k in ks]
        widths = np.average(silhouettes(self._pairs, labellings, run), 1, self._pairs.points.each_weight())

        def completed(scored: tuple[Evidence, float]) -> Evidence:
            (row, width), k = scored, scored[0].k
            if k == 1:
                return row
            onward = [later for later in (k + 1, k + 2) if later in ks]
            gap, gap_error = self._gap(k)
            return row._replace(
                silhouette=width if k < self.n else None,
                stability=self._stability(k),
                elbow=self._elbow(k - 1, k, *onward) if k - 1 in ks else None,
                gap=gap,
                gap_error=gap_error,
            )

        return run.map(completed, list(zip(rows, widths.tolist(), strict=True)))

    def label(self, rows: Floats, k: int) -> Labels:
        """Labels rows by the cut at an examined k."""
        return self._cuts[k].predictor.nearest(rows, Run())[0]

    def _solve(self, sweeps: list[Sweep | MethodSweep], ks: Sequence[int], run: Run) -> None:
        def solve(sweep: Sweep | MethodSweep) -> None:
            sweep.solve([k for k in ks if k <= FEW_CLUSTERS or sweep not in self._halves[2:]], run.stage(0, 0))
            if sweep is self._main or sweep in self._halves:
                sweep.reconsider(run.stage(0.5, 0.5))

        run.map(solve, list(dict.fromkeys(sweeps)))

    def _whole_cut(self, k: int) -> Cut:
        """Returns the main cut in all features. One found in a view first takes a step of Lloyd's there."""
        cut = self._main.cuts[k]
        if self._view is self.sample:
            return cut
        anchors = np.tile(self.sample.rows[0], (len(cut.centres), 1))
        predictor = NearestCentre.of(tally(self.sample, cut.labels, anchors, Run()).means())
        labels, distances = predictor.nearest(self.sample.rows, Run())
        return Cut(predictor, labels, np.asarray(self.sample.weigh(distances**2), np.float64))

    def _evidence(self, k: int) -> Evidence:
        """Returns the scores that need only the main cut."""
        self._cuts[k] = cut = self._whole_cut(k)
        if not 1 < k < self.n:
            return Evidence(k, self._inertia(cut))

        means = tally(self.sample, cut.labels, cut.centres, Run()).means()
        clusters, spreads = measure(self.sample, cut.labels, means, Run())
        apart = separations(self.sample, cut.labels, clusters)[_are_groups(cut.labels, clusters.sizes)]
        has_groups = 2 * len(apart) > k
        return Evidence(
            k,
            self._inertia(cut),
            calinski_harabasz=calinski_harabasz(clusters, self.n),
            davies_bouldin=davies_bouldin(means, spreads, Run()),
            separation=float(np.median(apart)) if has_groups else None,
            least_separation=float(apart.min()) if has_groups else None,
            smallest_share=float(clusters.sizes.min() / clusters.sizes.sum()),
            strays=k - len(apart),
            eigengap=cut.eigengap,
        )

    def _inertia(self, cut: Cut) -> float:
        metric = self._estimator.options.metric
        if metric == "euclidean":
            return cut.inertia
        centres = on_sphere(cut.centres, cut.centres) if self._estimator.options.is_spherical else cut.centres
        distances = from_chord(distances_to(self.sample.rows, centres, cut.labels, metric, Run()), metric)
        return float(self.sample.weigh(costs(distances, metric)).sum())

    def _stability(self, k: int) -> float:
        rows = self._checked_view.rows
        labellings = [half.cuts[k].predictor.nearest(rows, Run())[0] for half in self._halves if k in half.cuts]
        pairs = zip(labellings[::2], labellings[1::2], strict=True)
        return float(np.mean([adjusted_rand(contingency(*pair)) for pair in pairs]))

    def _elbow(self, before: int, k: int, *onward: int) -> float | None:
        """Compares the slopes of log inertia against log k, which are alike where rows are spread evenly.

        The steepest slope onward counts, since one step that happens to gain little is no elbow.
        """
        if k >= self.distinct or not self._cuts[k].inertia:
            return SHARPEST_ELBOW

        def slope(low: int, high: int) -> float:
            return float(np.log(self._cuts[low].inertia / self._cuts[high].inertia) / np.log(high / low))

        # Inertia 0 only says that the distinct rows have run out.
        if not (slopes := [slope(k, later) for later in onward if self._cuts[later].inertia]):
            return None
        fall = slope(before, k)
        return fall / max(*slopes, fall / SHARPEST_ELBOW) if fall > 0 else 0.0

    def _gap(self, k: int) -> tuple[float, float]:
        """Returns the gap statistic of Tibshirani, Walther and Hastie, and its error."""

        def fall(sweep: Sweep | MethodSweep) -> float:
            return float(np.log(max(sweep.cuts[k].inertia / (sweep.cuts[1].inertia or 1), 1e-30)))

        by_chance = np.array([fall(reference) for reference in self._references])
        error = by_chance.std(ddof=1) * np.sqrt(1 + 1 / len(by_chance))
        return float(by_chance.mean() - fall(self._compared)), float(error)
