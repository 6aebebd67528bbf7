"""Says where clusters of places are, on a globe without an edge at the date line."""

import numpy as np

from clusterd.core.arrays import Doubles
from clusterd.core.metrics.distances import from_degrees, to_degrees
from clusterd.errors import InvalidInputError
from clusterd.model.model import Model
from clusterd.preprocess.geometry import coordinate_columns

COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"]
# A cluster is central if it lies within this share of the clusters' usual distance from their middle.
CENTRAL = 0.4
# Places that spread over the globe have no middle to take bearings from; their mean vector is then this short.
WORLDWIDE = 0.5


def coordinates_of(model: Model) -> tuple[int, int] | None:
    """Returns the encoded columns of latitude and longitude, if the model's rows are places."""
    preprocessor = model.preprocessor
    if preprocessor.metric == "haversine":
        return 0, 1
    features = zip(preprocessor.features, preprocessor.spans, strict=True)
    numbers = {feature.name: span.start for feature, span in features if feature.reads_numbers}
    try:
        latitude, longitude = (numbers[name] for name in coordinate_columns(list(numbers), by_name=True))
    except InvalidInputError:
        return None
    reach = np.abs(model.sample.encoded[:, [latitude, longitude]]).max(axis=0)
    return (latitude, longitude) if (reach <= [90, 360]).all() else None


def _centres(model: Model, coordinates: tuple[int, int]) -> Doubles:
    """Each cluster's mean on the sphere, as a vector."""
    if model.predictor.metric == "haversine":
        return model.predictor.centres_by_id
    members = model.sample.labels >= 0
    sums = 1e-9 * from_degrees(model.means[:, coordinates])  # for a cluster that the sample misses
    vectors = from_degrees(model.sample.encoded[members][:, coordinates])
    np.add.at(sums, model.cluster_ids.searchsorted(model.sample.labels[members]), vectors)
    centres: Doubles = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)
    return centres


def _bearings(centres: Doubles, sizes: Doubles) -> list[str]:
    middle = np.average(centres, 0, sizes)
    if len(centres) < 2 or np.linalg.norm(middle) < WORLDWIDE:
        return [""] * len(centres)
    (middle_latitude, middle_longitude), (latitudes, longitudes) = to_degrees(middle[None])[0], to_degrees(centres).T
    north = latitudes - middle_latitude
    east = ((longitudes - middle_longitude + 180) % 360 - 180) * np.cos(np.radians(middle_latitude))

    reach = np.hypot(north, east)
    points = np.rint(np.arctan2(east, north) / (2 * np.pi) * len(COMPASS)).astype(int)
    is_central = reach < CENTRAL * np.average(reach, weights=sizes)
    return [f"{'central' if central else COMPASS[point]}, " for point, central in zip(points, is_central, strict=True)]


def _spelled(latitude: float, longitude: float, decimals: int) -> str:
    north, east = "NS"[latitude < 0], "EW"[longitude < 0]
    return f"{abs(latitude):.{decimals}f}°{north} {abs(longitude):.{decimals}f}°{east}"


def describe_places(model: Model, coordinates: tuple[int, int]) -> list[str]:
    """Returns each cluster's side of the whole and its middle, as in "north-east, around 41.2°N 74.5°W"."""
    if not len(model.sizes):
        return []
    centres = _centres(model, coordinates)
    degrees = to_degrees(centres).tolist()
    for decimals in range(1, 6):
        spots = [_spelled(latitude, longitude, decimals) for latitude, longitude in degrees]
        if len(set(spots)) == len(spots):
            break
    bearings = _bearings(centres, model.sizes.astype(np.float64))
    return [f"{bearing}around {spot}" for bearing, spot in zip(bearings, spots, strict=True)]
