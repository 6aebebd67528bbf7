"""Distances other than Euclid's. Cosine and haversine rows are unit vectors, so both follow from the chord."""

from typing import Literal

import numpy as np

from clusterd.core.arrays import Doubles, Floats, lengths

Metric = Literal["euclidean", "cosine", "haversine", "manhattan"]
SPHERICAL: tuple[Metric, ...] = ("cosine", "haversine")
EARTH_KM = 6371.0088


def from_chord(chords: Doubles, metric: Metric) -> Doubles:
    """Converts chords to one minus the cosine, or to kilometres. Other metrics are measured directly."""
    if metric == "haversine":
        return 2 * EARTH_KM * np.arcsin(np.minimum(chords / 2, 1))
    return chords**2 / 2 if metric == "cosine" else chords


def to_chord(distance: float, metric: Metric) -> float:
    """Converts a distance in the metric's own unit to a chord of the unit sphere."""
    if metric == "haversine":
        return float(2 * np.sin(min(distance / (2 * EARTH_KM), np.pi / 2)))
    return (2 * distance) ** 0.5 if metric == "cosine" else distance


def costs(distances: Doubles, metric: Metric) -> Doubles:
    """Returns what each row adds to the inertia. One minus the cosine is already a square."""
    return distances if metric == "cosine" else distances**2


def on_sphere(centres: Doubles, fallback: Doubles) -> Doubles:
    """Scales centres to unit length. Rows that cancel out have no direction, so their centre is the fallback."""
    norms = lengths(centres)[:, None]
    return np.where(norms > 1e-12, centres / np.maximum(norms, 1e-12), fallback)


def from_degrees(coordinates: Floats) -> Doubles:
    """Converts (n, 2) latitudes and longitudes to (n, 3) unit vectors."""
    latitude, longitude = np.radians(coordinates.astype(np.float64)).T
    # At a pole every longitude is one place, and -180 is 180.
    ring = np.where(np.abs(coordinates[:, 0]) == 90, 0, np.cos(latitude))
    longitude = np.where(coordinates[:, 1] == -180, np.pi, longitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def to_degrees(vectors: Doubles) -> Doubles:
    """Converts (n, 3) vectors to (n, 2) latitudes and longitudes."""
    x, y, z = vectors.T
    return np.column_stack([np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))])
