"""Finds the number columns with a heavy tail or a stray value, either of which would take clusters for a few rows.

Each judgement rests on ratios within the column, so it is the same in dollars as in cents.
"""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import MAX_VALUE, Doubles, Floats
from clusterd.preprocess.scaling import signed_log

# Fewer values do not show what is usual in a column, and more add nothing.
FEWEST_VALUES, MOST_VALUES = 20, 5000
# The skewness of a heavy tail. Half of a normal distribution has 1, and an exponential one has 2.
HEAVY_SKEWNESS = 1.5
# The logarithm sets in at this share of the median, so that zero lies just below the small values.
KNEE_OF_MEDIAN = 1 / 3
# Stray values are at most this share of a column, beyond a gap of this many standard deviations of the rest.
STRAY_SHARE, STRAY_GAP = 0.005, 3.0
NORMAL_KURTOSIS = 3.0


class Tail(NamedTuple):
    """How to treat one column."""

    knee: float = 0.0  # x becomes sign(x) log(1 + |x| / knee), unless this is 0
    ends: tuple[float, float] = (np.nan, np.nan)  # the least and the greatest value that is not stray
    fences: tuple[float, float] = (np.nan, np.nan)  # a value beyond these is stray; they are after the logarithm
    damping: float = 1.0  # multiplies the standardised column


def most_strays(n: int) -> int:
    """Returns how many of n rows can be strays. Any more are a group, or a tail."""
    return 0 if n < FEWEST_VALUES else max(1, min(3, n // 25), int(STRAY_SHARE * n))


def _ordered(values: Floats, weights: Floats) -> Doubles:
    """Sorts the values. One of weight 3 is there three times, as far as there is room."""
    if not len(weights) or not len(values):
        return np.sort(values).astype(np.float64)
    count = int(np.clip(weights.sum(), len(values), MOST_VALUES))
    order, copies = np.argsort(values), weights / weights.max()
    ends = np.cumsum(copies[order])
    return np.asarray(values[order][ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)], np.float64)


def _shape(values: Doubles) -> tuple[float, float, float]:
    """Returns the standard deviation, the skewness and the kurtosis."""
    offsets = values - values.mean()
    reach = np.abs(offsets).max()
    if values.min() == values.max():
        return 0.0, 0.0, 0.0
    offsets /= reach
    squares = offsets * offsets
    variance = squares.mean()
    third, fourth = (np.dot(squares, other) / len(values) for other in (offsets, squares))
    return reach * variance**0.5, third / variance**1.5, fourth / variance**2


def _without_strays(ordered: Doubles) -> tuple[slice, float]:
    """Returns the run of values that are not stray, and the gap that sets a stray apart."""
    n, few = len(ordered), most_strays(len(ordered))
    gap = STRAY_GAP * _shape(ordered[few : n - few])[0] or np.inf
    below = np.flatnonzero(np.diff(ordered[: few + 1]) > gap)
    above = np.flatnonzero(np.diff(ordered[n - few - 1 :]) > gap)
    return slice(below[-1] + 1 if len(below) else 0, n - few + above[0] if len(above) else n), gap


def _valleys(counts: Doubles) -> list[int]:
    """Returns the lowest bin between each two peaks, if it is under a third of both, and by more than chance."""

    def is_deep(valley: float, peak: float) -> bool:
        # The root of a count varies by a half, so this is over three standard errors of the difference.
        return bool(valley < peak / 3 and peak**0.5 - valley**0.5 > 2.4)

    heights, valleys = counts.tolist(), []
    peak, lowest = heights[0], 0
    for at, height in enumerate(heights):
        if is_deep(heights[lowest], min(peak, height)):
            valleys.append(lowest)
            peak, lowest = height, at
        elif height > peak:
            peak, lowest = height, at
        elif height < heights[lowest]:
            lowest = at
    return valleys


def _groups(ordered: Doubles) -> list[Doubles]:
    """Cuts the values at the valleys of whichever histogram shows the most. A tail, which only thins out, has none."""
    steps, span = np.diff(ordered), ordered[-1] - ordered[0]
    if span == 0:
        return [ordered]

    # Bins narrower than the step between whole numbers would show a valley after each.
    most_bins = int(min(32, span / steps[steps > 0].min()))
    cuts: list[int] = []
    for bins in sorted({min(bins, most_bins) for bins in (8, 16, 32)}):
        starts = ordered.searchsorted(ordered[0] + span * np.arange(bins) / bins)
        counts = np.diff(starts, append=len(ordered)) * min(1, 1000 / len(ordered))
        cuts = max(cuts, starts[_valleys(counts)].tolist(), key=len)

    # A handful of rows make no peak, but are apart all the same beyond a gap of half the others' range.
    at = int(steps.argmax()) + 1
    if not cuts and 0 < np.ptp(max(ordered[:at], ordered[at:], key=len)) < 2 * steps[at - 1]:
        cuts = [at]
    return np.split(ordered, cuts)


def _sizes(values: Doubles) -> Doubles:
    return np.sort(np.abs(values[values != 0]))


def _knee(values: Doubles) -> float:
    sizes = _sizes(values)
    return max(KNEE_OF_MEDIAN * float(sizes[len(sizes) // 2]), 1 / MAX_VALUE) if len(sizes) else 0.0


def _is_skewed(values: Doubles) -> bool:
    """Signs are left aside, so that losses and refunds make a tail just as gains do."""
    return _shape(np.abs(values))[1] > HEAVY_SKEWNESS


def _count_groups(ordered: Doubles) -> int:
    """Counts the groups that give the column its shape. They do not if the largest has a heavy tail of its own."""
    groups = _groups(ordered)
    return 1 if _is_skewed(max(groups, key=len)) else len(groups)


def _needs_logarithm(ordered: Doubles) -> bool:
    """Whether the column is skewed, and not merely by groups, unless the logarithm shows more of them."""
    if not _is_skewed(ordered):
        return False
    count = _count_groups(ordered)
    return count == 1 or len(_groups(signed_log(_sizes(ordered), _knee(ordered)))) > count


def _damping(ordered: Doubles, compressed: Doubles) -> float:
    """Shrinks a column whose variance comes from a few rows, as a rare flag's does, since they would be far out.

    A column that is zero in all but a few rows ends with those about 2 away, just like a flag.
    """
    kurtosis = _shape(compressed)[2]
    by_chance = NORMAL_KURTOSIS + 3 * (24 / min(len(ordered), 1000)) ** 0.5
    if kurtosis <= by_chance or _count_groups(ordered) > 1:
        return 1.0
    return float((NORMAL_KURTOSIS / kurtosis) ** 0.5)


def find_tail(values: Floats, weights: Floats, *, takes_logarithm: bool | None) -> Tail:
    """Judges a sample of a column's values. Whether it `takes_logarithm` is left to them if that is None."""
    ordered = _ordered(values, weights)
    if len(ordered) < FEWEST_VALUES:
        return Tail(_knee(ordered) if takes_logarithm else 0.0)

    usual, gap = _without_strays(ordered)
    if takes_logarithm is None:
        is_flag = np.count_nonzero(np.diff(ordered)) < 2
        takes_logarithm = not is_flag and _needs_logarithm(ordered[usual])

    knee, compressed = _knee(ordered) if takes_logarithm else 0.0, ordered
    if knee:  # what seemed stray may be just the end of the tail
        compressed = signed_log(ordered, knee)
        usual, gap = _without_strays(compressed)

    ordered, compressed = ordered[usual], compressed[usual]
    fences = (compressed[0] - gap, compressed[-1] + gap)
    return Tail(knee, (ordered[0], ordered[-1]), fences, _damping(ordered, compressed))
