"""Warnings about a table whose features are a latitude and a longitude."""

import numpy as np

from clusterd.core.arrays import Floats
from clusterd.core.metrics.distances import Metric
from clusterd.errors import Notice, notice
from clusterd.tables.names import words_of

LATITUDE, LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
# Rows within this many degrees of 0, 0 show that the data really covers that spot.
NEARBY_DEGREES = 5


def coordinate_notices(names: list[str], degrees: Floats, metric: Metric) -> list[Notice]:
    """Warns of places that are measured as if on a plane, and of those that a geocoder has left at 0, 0."""
    words = [set(words_of(name)) for name in names[:3]]
    is_pair = len(words) == 2 and any(one & LATITUDE for one in words) and any(one & LONGITUDE for one in words)
    if not is_pair or np.abs(degrees).max() > 180:
        return []

    notices = []
    if metric != "haversine":
        message = "The features are a latitude and a longitude. Set metric to haversine to cluster them by kilometres."
        notices.append(notice("coordinates", message, "metric"))
    reach = np.abs(degrees).max(axis=1)
    if 0 < (count := np.count_nonzero(reach == 0)) == np.count_nonzero(reach < NEARBY_DEGREES):
        message = f"{count} row(s) are at exactly 0, 0, which is usually a failed geocode. Correct or remove them."
        notices.append(notice("null_island", message))
    return notices
