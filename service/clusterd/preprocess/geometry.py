"""Rows as directions, for cosine, and as places on the globe, for haversine."""

from collections.abc import Sequence

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Mask
from clusterd.core.metrics.distances import from_degrees
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, listed
from clusterd.tables.names import words_of
from clusterd.tables.rows import place

LATITUDE = {"lat", "latitude", "纬度"}
LONGITUDE = {"lon", "lng", "long", "longitude", "经度"}


def coordinate_columns(columns: Sequence[str], *, by_name: bool) -> list[str]:
    """Finds latitude and longitude by name; a matrix has just these two, in that order."""
    found = [[name for name in columns if spellings & set(words_of(name))] for spellings in (LATITUDE, LONGITUDE)]
    pair = [name for names in found for name in names if len(names) == 1] if by_name else list(columns)
    if len(set(pair)) != 2:
        raise InvalidInputError(
            "invalid_option",
            f"haversine needs one latitude and one longitude, but the columns are {listed(columns)}. "
            "Name the two in features, latitude first.",
        )
    return pair


def _row_numbers(wrong: Mask, kept: Indices | None) -> list[int]:
    rows: list[int] = (np.flatnonzero(wrong) if kept is None else kept[wrong]).tolist()
    return rows


def to_unit_vectors(degrees: Floats, names: Sequence[str], kept: Indices | None) -> Doubles:
    """Checks latitudes and longitudes, and returns their places on the unit sphere."""
    for column, (what, low, high) in enumerate([("latitude", -90, 90), ("longitude", -180, 360)]):
        if (wrong := (degrees[:, column] < low) | (degrees[:, column] > high)).any():
            where = place(_row_numbers(wrong, kept)[0], names[column])
            raise InvalidInputError(
                "invalid_coordinate", f"The {what} at {where} is outside {low} to {high} degrees. Latitude comes first."
            )
    return from_degrees(degrees)


def directions(rows: Floats, out: Floats, kept: Indices | None, run: Run) -> Floats:
    """Returns unit vectors, computed in the precision of `out`, which may be `rows`."""
    is_zero = np.zeros(len(rows), bool)

    def normalise(chunk: slice) -> None:
        with np.errstate(over="ignore"):
            some = rows[chunk].astype(out.dtype, copy=False)
            squares = np.einsum("ij,ij->i", some, some)
        if (extreme := ~((squares > 1e-30) & (squares < 1e30))).any():  # their squares vanish or overflow
            largest = np.abs(rows[chunk]).max(axis=1)
            is_zero[chunk] = largest == 0
            some = (rows[chunk] / np.where(extreme & (largest > 0), largest, 1)[:, None]).astype(out.dtype)
            squares = np.maximum(np.einsum("ij,ij->i", some, some), 1e-30)
        np.divide(some, np.sqrt(squares)[:, None], out=out[chunk])

    run.in_chunks(normalise, *rows.shape)
    if is_zero.any():
        raise InvalidInputError(
            "zero_vector",
            "A zero vector has no direction, so no cosine: "
            f"row {listed(_row_numbers(is_zero, kept))} (rows count from 0). Remove such rows.",
        )
    return out
