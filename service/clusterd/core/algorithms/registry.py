"""Every algorithm, by the name that callers ask for."""

from clusterd.core.algorithms import bisecting, dbscan, hdbscan, kmedoids, spectral
from clusterd.core.algorithms.base import Algorithm
from clusterd.core.algorithms.kmeans import variants

ALGORITHMS: dict[str, Algorithm] = {
    algorithm.name: algorithm
    for algorithm in (
        variants.KMEANS,
        variants.LLOYD,
        bisecting.BISECTING,
        kmedoids.KMEDOIDS,
        dbscan.DBSCAN,
        hdbscan.HDBSCAN,
        spectral.SPECTRAL,
    )
}
