"""One module for each algorithm, and the list of them."""

from collections.abc import Callable

import numpy as np

from clusterd.core.arrays import Points
from clusterd.core.methods import bisecting, centroids, dbscan, hdbscan, kmedoids, spectral
from clusterd.core.run import Run
from clusterd.core.spec import Algorithm, Found, Spec

# Weights are positive, and there are at least k distinct rows.
METHODS: dict[Algorithm, Callable[[Points, Spec, np.random.Generator, Run], Found]] = {
    "kmeans": centroids.centroids,
    "lloyd": centroids.centroids,
    "bisecting": bisecting.bisecting,
    "kmedoids": kmedoids.kmedoids,
    "dbscan": dbscan.dbscan,
    "hdbscan": hdbscan.hdbscan,
    "spectral": spectral.spectral,
}
