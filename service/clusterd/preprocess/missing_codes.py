"""Numbers such as -200 and 9999, which instruments and surveys write where they have no value."""

import re
from collections.abc import Mapping

import numpy as np

from clusterd.core.arrays import Doubles
from clusterd.core.run import Run

FEWEST_REPEATS = 2
_NINES = re.compile(r"-?9{2,}(\.9+)?|-9|-?9{2,}8|-?3276[78]|65535|-?214748364[78]")


def _is_code(value: float, cells: Doubles) -> bool:
    """`value` is the column's least or greatest. It must look chosen, repeat, and lie far from the rest."""
    nines = bool(_NINES.fullmatch(f"{value:.12g}"))
    looks_chosen = nines or (value <= -10 and value % 10 == 0) or value == -1
    if not looks_chosen or np.count_nonzero(cells == value) < FEWEST_REPEATS:
        return False
    rest = cells[(cells != value) & ~np.isnan(cells)]
    if len(np.unique(rest[:1000])) < 3:
        return False
    low, quartile, upper_quartile, high = np.quantile(rest, [0, 0.25, 0.75, 1])
    gap = max(low - value, value - high)
    spread = upper_quartile - quartile
    if value < -1 and low >= 0:  # nothing else is negative, which is far enough for a smaller gap
        return bool(nines or gap > spread / 2)
    return bool(gap > max(high - low, 3 * spread))


def _own_codes(cells: Doubles) -> set[float]:
    return {value for value in (float(np.fmin.reduce(cells)), float(np.fmax.reduce(cells))) if _is_code(value, cells)}


def find_codes(columns: Mapping[str, Doubles], run: Run) -> dict[str, list[float]]:
    """Returns each column's missing codes.

    One that any column shows counts wherever else it lies outside the other values.
    """
    found = dict(zip(columns, run.map(_own_codes, list(columns.values())), strict=True))
    shared = {code for codes in found.values() for code in codes if code < -1 or code > 999}
    for name, cells in columns.items():
        for code in shared - found[name]:
            rest = cells[(cells != code) & ~np.isnan(cells)]
            low, high = (rest.min(), rest.max()) if len(rest) else (0, 0)
            if max(low - code, code - high) > high - low or code < 0 <= low:
                found[name].add(code)
    return {name: sorted(codes) for name, codes in found.items() if codes}
