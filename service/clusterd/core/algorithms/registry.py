"""One module for each algorithm, and the list of them."""

from collections.abc import Callable

import numpy as np

from clusterd.core.algorithms import bisecting, dbscan, hdbscan, kmedoids, spectral
from clusterd.core.algorithms.base import Algorithm, FitResult, Spec
from clusterd.core.algorithms.kmeans.variants import centroids
from clusterd.core.arrays import Points
from clusterd.core.run import Run

# Weights are positive, and there are at least k distinct rows.
METHODS: dict[Algorithm, Callable[[Points, Spec, np.random.Generator, Run], FitResult]] = {
    "kmeans": centroids,
    "lloyd": centroids,
    "bisecting": bisecting.bisecting,
    "kmedoids": kmedoids.kmedoids,
    "dbscan": dbscan.dbscan,
    "hdbscan": hdbscan.hdbscan,
    "spectral": spectral.spectral,
}
