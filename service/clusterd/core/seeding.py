"""Where a fit starts, and the packed form of the rows that seeding and search work on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Points, middle
from clusterd.core.kernels.seeds import PackedRows, plus_plus
from clusterd.core.kernels.tiles import tiles_of
from clusterd.core.kernels.vectors import LANES

Seeding = Literal["k-means++", "random"]
Init = Seeding | Doubles
Result = TypeVar("Result")

# float32 products blur distances by about 1e-7 of the rows' squared norms. Inertia must stand well above that.
RESOLUTION = 2e-5


def random_order(points: Points, rng: np.random.Generator) -> Indices:
    """Returns all row numbers, as drawn by weight without replacement (Efraimidis and Spirakis)."""
    return np.argsort(rng.exponential(size=points.n) / points.each_weight())


@dataclass(frozen=True)
class Workspace:
    """Rows of positive weight, moved and scaled to fit a given precision, with a mean weight of 1."""

    points: Points
    sample: PackedRows
    origin: Doubles
    unit: float
    total: float  # the inertia of the origin alone

    @classmethod
    def of(cls, points: Points, precision: type[np.floating]) -> "Workspace":
        """Centres, scales and packs the rows."""
        origin = middle(points.rows)
        rows = points.rows - origin
        unit = float(2.0 ** np.frexp(max(rows.max(), -rows.min()))[1])
        rows = np.multiply(rows, np.float64(1 / unit), out=np.empty(rows.shape, precision), casting="same_kind")
        tiles = tiles_of(rows)
        weights = np.zeros(len(tiles) * LANES, precision)
        weights[: points.n] = np.maximum(points.weights / points.weights.mean(), 1e-30) if points.weighted else 1
        total = float((tiles[:, -1].ravel() * weights).sum())
        return cls(points, PackedRows(rows, weights, tiles), origin, unit, total)

    def inward(self, centres: Doubles) -> Doubles:
        """Takes centres from the rows' own units into the workspace's."""
        return (centres - self.origin) / self.unit

    def outward(self, centres: Doubles) -> Doubles:
        """Takes centres back into the rows' own units."""
        return centres * self.unit + self.origin

    def seed(self, k: int, init: Init, rng: np.random.Generator) -> tuple[Doubles, float]:
        """Returns starting centres in the rows' own units, and their inertia here where that comes for free."""
        if not isinstance(init, str):
            return init, np.inf
        if init == "random":
            chosen, inertia = random_order(self.points, rng)[:k], np.inf
        else:
            chosen = np.empty(k, np.intp)
            inertia = plus_plus(self.sample, chosen, rng)
        return self.points.rows[np.resize(chosen, k)].astype(np.float64), inertia


def precisely_enough(points: Points, attempt: Callable[[Workspace], tuple[Result, float]]) -> Result:
    """Tries in float32, and again in float64 if the inertia that `attempt` reports is lost in the rounding."""
    single = Workspace.of(points, np.float32)
    result, inertia = attempt(single)
    return result if inertia > RESOLUTION * single.total else attempt(Workspace.of(points, np.float64))[0]


def seed_centres(points: Points, k: int, init: Init, rng: np.random.Generator) -> Doubles:
    """Returns k centres to start from."""
    return precisely_enough(points, lambda workspace: workspace.seed(k, init, rng))
