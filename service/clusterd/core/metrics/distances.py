"""Distances other than Euclid's. Cosine and haversine rows are unit vectors, so both follow from the chord."""

from typing import Literal

import numpy as np

from clusterd.core.arrays import Doubles, Floats, lengths

Metric = Literal["euclidean", "cosine", "haversine", "manhattan"]
SPHERICAL: tuple[Metric, ...] = ("cosine", "haversine")
EARTH_KM = 6371.0088


def from_chord(chords: Doubles, metric: Metric) -> Doubles:
    """One minus the cosine, or kilometres; other metrics are measured directly."""
    if metric == "haversine":
        return 2 * EARTH_KM * np.arcsin(np.minimum(chords / 2, 1))
    return chords**2 / 2 if metric == "cosine" else chords


def to_chord(distance: float, metric: Metric) -> float:
    if metric == "haversine":
        return float(2 * np.sin(min(distance / (2 * EARTH_KM), np.pi / 2)))
    return (2 * distance) ** 0.5 if metric == "cosine" else distance


def costs(distances: Doubles, metric: Metric) -> Doubles:
    """What each row adds to the inertia. One minus the cosine is already a square."""
    return distances if metric == "cosine" else distances**2


def on_sphere(centres: Doubles, fallback: Doubles) -> Doubles:
    """Rows that cancel out have no direction, and any centre serves them equally."""
    norms = lengths(centres)[:, None]
    return np.where(norms > 1e-12, centres / np.maximum(norms, 1e-12), fallback)


def from_degrees(places: Floats) -> Doubles:
    latitude, longitude = np.radians(places.astype(np.float64)).T
    # At a pole every longitude is one place, and -180 is 180.
    ring = np.where(np.abs(places[:, 0]) == 90, 0, np.cos(latitude))
    longitude = np.where(places[:, 1] == -180, np.pi, longitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def to_degrees(vectors: Doubles) -> Doubles:
    x, y, z = vectors.T
    return np.column_stack([np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))])
