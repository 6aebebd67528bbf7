"""Finds a fact that several features state, such as a level "No internet service" in six columns.

The columns that state it share the weight of one, so that it does not decide the clusters by their number.
"""

from collections.abc import Sequence

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Mask, Points
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoders.number import scattered
from clusterd.preprocess.encoding import spans_of
from clusterd.preprocess.scaling import Scaling
from clusterd.tables.column_types import MISSING_LEVEL

# Fewer rows agree by chance: in all, or on the rarer side of a level or flag.
FEWEST_ROWS, FEWEST_ON_A_SIDE = 30, 5
# Among more columns than this, a few repeats decide nothing.
MOST_ROWS, MOST_COLUMNS = 2000, 500
# Two levels or flags are one fact at this correlation.
SAME_FLAG = 0.95
# Two numbers must rank the rows alike. Those that merely show the same distant groups do not, within the groups.
SAME_ORDER = 0.999


def _correlations(columns: Floats) -> Doubles:
    """Returns their sizes. A constant column has none."""
    offsets = (columns - columns.min(axis=0)) / np.maximum(np.ptp(columns, axis=0), 1e-300)
    offsets -= offsets.mean(axis=0)
    offsets /= np.maximum(np.linalg.norm(offsets, axis=0), 1e-300)
    sizes: Doubles = np.abs(offsets.T @ offsets)
    return sizes


def _ranks(values: Floats) -> Doubles:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Doubles = (np.cumsum(counts) - counts / 2)[places]
    return ranks


def _same_facts(rows: Floats) -> Mask:
    """Returns for each two columns whether they state the same fact."""
    is_same = _correlations(rows) >= SAME_FLAG
    suspects = np.flatnonzero(is_same.sum(axis=1) > 1)
    if not len(suspects):
        return is_same

    columns = rows[:, suspects]
    lowest, highest = (np.count_nonzero(columns == end, axis=0) for end in (columns.min(axis=0), columns.max(axis=0)))
    is_flag = lowest + highest == len(rows)
    is_telling = len(rows) - np.maximum(lowest, highest) >= FEWEST_ON_A_SIDE
    is_ranked_alike = _correlations(np.column_stack([_ranks(column) for column in columns.T])) >= SAME_ORDER
    is_same[np.ix_(suspects, suspects)] &= (np.outer(is_flag, is_flag) | is_ranked_alike) & is_telling[:, None]
    return is_same


def count_repeats(features: Sequence[Encoder], points: Points, scaling: Scaling) -> Doubles:
    """Returns, for each column of these encoded rows, how many features share its weight."""
    if points.n < FEWEST_ROWS or points.d > MOST_COLUMNS:
        return np.ones(points.d)
    spans = spans_of(features)
    is_same = _same_facts(scaling.compress(points.rows[scattered(points.n, MOST_ROWS)]))
    by_feature = np.logical_or.reduceat(is_same, [span.start for span in spans], axis=1)
    repeats: Doubles = np.maximum(by_feature.sum(axis=1), 1.0)

    # Beside a repeated level, Yes and No would state it once more, by both being 0. One of them tells them apart.
    for feature, span in zip(features, spans, strict=True):
        levels = [at for at, level in enumerate(feature.column_levels, span.start) if level != MISSING_LEVEL]
        own = [at for at in levels if repeats[at] == 1]
        if len(own) == 2:
            repeats[own[0]] = repeats[levels].max()
    return repeats
