"""The core as its tests call it."""

import numpy as np

from clusterd.core.algorithms.base import Estimator
from clusterd.core.algorithms.registry import ALGORITHMS
from clusterd.core.arrays import Points
from clusterd.core.fitting import fit
from clusterd.core.options import AlgorithmOptions
from clusterd.core.run import Run


def estimator(algorithm="kmeans", **options):
    plain = {name: np.asarray(value).tolist() for name, value in options.items()}
    return Estimator(ALGORITHMS[algorithm], AlgorithmOptions(**plain))


def fitted(rows, weights=None, threads=2, **options):
    return fit(Points.of(rows, weights), estimator(**options), Run(threads))
