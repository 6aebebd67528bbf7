"""Weighs the evidence: which k, how sure, and why."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from clusterd.core.selection.evidence import Evidence

Structure = Literal["strong", "weak", "none"]

# Standard errors that chance does not reach over a sweep of k.
BEYOND_CHANCE = 3.4
# A skewed or rotated box of noise differs from the reference by less than this in log inertia.
SMALLEST_GAP = 0.12
# A knee is a k that gains this many times what the next k gains. An evenly filled square reaches 2.7.
KNEE, SHARP_KNEE = 3.0, 5.0
BEND, CLEARLY_WIDER = 2.0, 1.25
# The silhouette favours a few large groups, so a finer cut is a rival if it keeps this share of the best.
RIVAL_SILHOUETTE = 0.7
NEARLY_AS_WIDE, CLEAR_SILHOUETTE = 0.97, 0.75
STRONG_SILHOUETTE, STRONG_STABILITY = 0.5, 0.85
# On an even strip of rows the spectral gap reaches 0.75.
SHARP_GRAPH = 0.93
MOST_ALTERNATIVES = 3


class Verdict(NamedTuple):
    k: int
    structure: Structure
    reason: str
    alternatives: list[int]
    by_method: dict[str, int | None]


def _width(row: Evidence) -> float:
    return row.width


def _log_inertias(rows: Sequence[Evidence]) -> list[float]:
    """Inertia 0, where each distinct row has its own centre, counts as a tenth of the lowest real one."""
    floor = min((row.inertia for row in rows if row.inertia > 0), default=1) / 10
    return [float(np.log(max(row.inertia, floor))) for row in rows]


def _knees(rows: Sequence[Evidence]) -> dict[int, float]:
    """For each k with both neighbours: what it gains, over what the next k gains."""
    pairs = pairwise(zip(rows, _log_inertias(rows), strict=True))
    gains = {row.k: high - low for (before, high), (row, low) in pairs if row.k == before.k + 1}
    # Splitting an ordinary cluster gains something; if the next k happened not to, that is no knee.
    typical = {k: max(gains.get(k + step, 0.0) for step in (1, 2)) for k in gains if k + 1 in gains}
    return {k: gains[k] / after for k, after in typical.items() if after > 0}


def _elbow(rows: Sequence[Evidence], allowed: range) -> int | None:
    """Where log inertia lies farthest below the straight line from k=1 to the last k."""
    ks, logs = [row.k for row in rows], _log_inertias(rows)
    depths = np.interp(ks, [ks[0], ks[-1]], [logs[0], logs[-1]]) - logs
    depth, k = max((depth, k) for k, depth in zip(ks, depths, strict=True) if k in allowed)
    return k if depth > 0 else None


def beyond_chance(rows: Sequence[Evidence]) -> set[int]:
    """The values of k at which the data is more clustered than one featureless cloud could be."""
    usual_error = float(np.median([row.gap_error for row in rows]))
    return {
        row.k
        for row in rows
        if (row.eigengap or 0) > SHARP_GRAPH
        or row.valley > BEYOND_CHANCE
        or row.gap > max(SMALLEST_GAP, BEYOND_CHANCE * max(row.gap_error, usual_error))
    }


def higher_k(near: Sequence[Evidence], far: Sequence[Evidence]) -> int | None:
    """The most promising of the `far` probes, if one is more clustered than any k of the `near` range."""
    best_gap = max(row.gap for row in near)
    best_width = max(map(_width, near))
    real = beyond_chance([*near, *far])
    rivals = [
        row for row in far if row.k in real and row.gap > best_gap and _width(row) >= RIVAL_SILHOUETTE * best_width
    ]
    return max(rivals, key=_width).k if rivals else None


def _by_method(rows: Sequence[Evidence], allowed: range, real: set[int]) -> dict[str, int | None]:
    within = [row for row in rows if row.k in allowed]

    def best(score: Callable[[Evidence], float | None], sign: int = 1) -> int | None:
        scored = [(sign * value, -row.k) for row in within if (value := score(row)) is not None]
        return -max(scored)[1] if scored else None

    widest_gap = max(within, key=lambda row: row.gap)
    steadiest = max((row.stability or 0 for row in within), default=0)
    return {
        "elbow": _elbow([row for row in rows if row.k <= allowed[-1]], allowed),
        "silhouette": best(lambda row: row.silhouette),
        "calinski_harabasz": best(lambda row: row.calinski_harabasz),
        "davies_bouldin": best(lambda row: row.davies_bouldin, -1),
        "gap": min(row.k for row in within if row.gap >= widest_gap.gap - widest_gap.gap_error) if real else None,
        "stability": max(
            (row.k for row in within if row.stability and row.stability >= steadiest - 0.01), default=None
        ),
    }


def _reason(chosen: Evidence, widest: Evidence, structure: Structure, knee: float, *, holds_smaller: bool) -> str:
    score = "silhouette" if chosen.eigengap is None else "spectral gap"
    if chosen.silhouette is None:
        why = f"k={chosen.k} is all that these rows and this range allow."
    elif chosen is widest:
        why = f"k={chosen.k} separates the rows best ({score} {chosen.width:.2f})."
    else:
        finer = "its groups hold smaller ones" if holds_smaller else f"inertia keeps falling quickly up to {chosen.k}"
        why = (
            f"k={widest.k} has the best {score} ({widest.width:.2f}), but {finer}, and k={chosen.k} has "
            f"{chosen.width:.2f}."
        )
    if knee >= KNEE:
        why += f" Going to {chosen.k} clusters gains {knee:.0f} times as much as one more would."
    return {
        "strong": f"{why} The groups are distinct, and return when the rows are resampled.",
        "weak": f"{why} The groups overlap or shift when the rows are resampled, so other values of k are defensible.",
        "none": "These rows are no more clustered than noise of the same shape, so the groups are a convenient cut, "
        f"not natural clusters. Of such cuts, {why}",
    }[structure]


def _widest(within: Sequence[Evidence], knees: dict[int, float], usual: int) -> Evidence:
    """Past `usual`, which the caller did not ask for, a creeping silhouette is not enough: there must be a bend."""
    widest = max(within, key=_width)
    widest_usual = max((row for row in within if row.k <= usual), key=_width)
    bends = any(knees.get(widest.k + step, 0) >= BEND for step in (-1, 0, 1, 2))
    return widest if bends or widest.width >= CLEARLY_WIDER * widest_usual.width else widest_usual


def _is_finer_level(row: Evidence, knee: float, widest: Evidence) -> bool:
    """Whether the widest cut's groups plainly hold this one's."""
    if knee >= KNEE and row.width >= RIVAL_SILHOUETTE * widest.width:
        return True
    # Small groups beside a large one gain too little inertia to make a knee, but each stands further from the next.
    is_as_wide = row.width >= max(NEARLY_AS_WIDE * widest.width, CLEAR_SILHOUETTE) and row.eigengap is None
    is_better_parted = is_as_wide and (row.davies_bouldin or 0) < (widest.davies_bouldin or 0) and _is_steady(row)
    return row.valley > BEYOND_CHANCE and (knee >= SHARP_KNEE or is_better_parted)


def _is_steady(row: Evidence) -> bool:
    return (row.stability or 0) >= STRONG_STABILITY


def _is_distinct(row: Evidence, knee: float, is_real: bool) -> bool:
    if row.eigengap is not None:
        return row.width > SHARP_GRAPH
    return (is_real and row.width >= STRONG_SILHOUETTE) or (knee >= KNEE and row.valley > BEYOND_CHANCE)


def _alternatives(within: Sequence[Evidence], chosen: Evidence, votes: set[int | None], usual: int) -> list[int]:
    """What other methods chose: those nearby first, and then by width."""
    others = [row for row in within if row.k in votes and row is not chosen]
    others.sort(key=lambda row: (row.k <= max(usual, chosen.k + 2), row.width), reverse=True)
    return [row.k for row in others[:MOST_ALTERNATIVES]]


def judge(rows: Sequence[Evidence], allowed: range, usual: int) -> Verdict:
    """`rows` rise in k from 1, and cover `allowed` and, where possible, its neighbours."""
    within = [row for row in rows if row.k in allowed]
    by_graph = any(row.eigengap is not None for row in rows)  # then inertia says little
    real, knees = beyond_chance(rows), {} if by_graph else _knees(rows)
    widest = _widest(within, knees, usual)
    finer = [row for row in within if row.k in real and _is_finer_level(row, knees.get(row.k, 0), widest)]
    chosen = max([widest, *finer], key=lambda row: row.k)
    knee = knees.get(chosen.k, 0)
    distinct = _is_distinct(chosen, knee, chosen.k in real)
    structure: Structure = "weak" if real else "none"
    if real and distinct and _is_steady(chosen):
        structure = "strong"

    by_method = _by_method(rows, allowed, real)
    at_elbow = next((row for row in within if row.k == by_method["elbow"]), chosen)
    # With nothing distinct to find, the silhouette nearly always says 2, which is seldom a useful cut.
    is_rival = (at_elbow.silhouette or 0) >= RIVAL_SILHOUETTE * (widest.silhouette or 0) > 0
    if not (distinct or by_graph) and knee < KNEE and chosen.k < at_elbow.k <= usual and is_rival:
        chosen, knee = at_elbow, 0
    votes = {*by_method.values(), *(k for k, eigengap in knees.items() if eigengap >= KNEE)}
    reason = _reason(chosen, widest, structure, knee, holds_smaller=chosen in finer)
    return Verdict(chosen.k, structure, reason, _alternatives(within, chosen, votes, usual), by_method)
