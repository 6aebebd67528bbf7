"""The rule that chooses k, and the reason that it gives.

A cut shows groups if its clusters stand further apart than pieces of an even spread do, and come back when the
rows are resampled. The finest such cut that stands out wins; if none does, the distinct one with the best elbow.
Otherwise the rows are a continuum, and the best elbow among 3 to 8 segments, none tiny, wins.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from clusterd.core.selection.evidence import TINY_SHARE, Evidence
from clusterd.core.selection.votes import beats_noise, by_method

Structure = Literal["strong", "weak", "none"]

# Separations, in standard deviations. The halves of one Gaussian have 2.6, and those of an even spread 3.5.
ONE_GROUP, APART, DISTINCT, ISOLATED = 3.0, 3.6, 4.0, 5.5
REPEATABLE, STABLE = 0.6, 0.75
# An even spread has elbows of about 1. Twice a sharp one needs no stability, which a handful of rows cannot show.
SHARP_ELBOW = 2.0
SEGMENTS = range(3, 9)
# Of cuts that are about as good, the one of fewer clusters wins.
COST_OF_A_CLUSTER = 0.01
# On an even strip of rows the eigengap reaches the first of these.
EVEN_GRAPH, SHARP_GRAPH = 0.75, 0.93
MOST_ALTERNATIVES = 3


class Verdict(NamedTuple):
    k: int
    structure: Structure
    reason: str
    alternatives: list[int]
    by_method: dict[str, int | None]


def _shows_groups(row: Evidence) -> bool:
    """Tells whether a cut's clusters stand apart, and are no accident of these rows."""
    is_repeatable = (row.stability or 0) >= REPEATABLE or (row.elbow or 0) >= 2 * SHARP_ELBOW
    return is_repeatable and (row.separation or 0) >= APART


def _is_clear(row: Evidence) -> bool:
    """Tells whether k stands out: by its elbow, or, for small groups that make little of one, by empty space."""
    least, elbow = row.least_separation or 0, row.elbow or 0
    return (elbow >= SHARP_ELBOW and least >= ONE_GROUP) or (elbow >= 1 and least >= ISOLATED)


def _merit(row: Evidence) -> float:
    """Returns how far the elbow exceeds that of an even spread, as far as the cut is stable."""
    return max((row.elbow or 0) - 1, 0) * max(row.stability or 0, 0) - COST_OF_A_CLUSTER * row.k


def _groups(rows: Sequence[Evidence]) -> list[Evidence]:
    """Returns the cuts that are natural groups, best first. A method with a graph goes by that."""
    if parted := [row for row in rows if (row.eigengap or 0) > EVEN_GRAPH]:
        return sorted(parted, key=lambda row: row.eigengap or 0, reverse=True)
    shown = [row for row in rows if _shows_groups(row)]
    if clear := [row for row in shown if _is_clear(row)]:
        return sorted(clear, key=lambda row: row.k - row.strays, reverse=True)
    # A few rows of noise can stand as far apart, so these must also beat noise of their own size and shape.
    distinct = [row for row in shown if (row.separation or 0) >= DISTINCT and beats_noise(row)]
    return sorted(distinct, key=_merit, reverse=True)


def _segments(rows: Sequence[Evidence]) -> list[Evidence]:
    """Returns the useful cuts of a continuum, best first. If all have a tiny segment, the fewest is the best."""
    usual = [row for row in rows if row.k in SEGMENTS] or rows
    sizeable = [row for row in usual if row.smallest_share >= TINY_SHARE]
    return sorted(sizeable, key=_merit, reverse=True) or [usual[0]]


def _structure(chosen: Evidence) -> Structure:
    """Grades a cut that shows groups."""
    if (chosen.eigengap or 0) > EVEN_GRAPH:
        is_clear = (chosen.eigengap or 0) > SHARP_GRAPH
    else:
        is_clear = (chosen.separation or 0) >= DISTINCT and _is_clear(chosen)
    return "strong" if is_clear and (chosen.stability or 0) >= STABLE else "weak"


def _about_groups(chosen: Evidence, structure: Structure, coarser: list[int]) -> str:
    if (chosen.eigengap or 0) > EVEN_GRAPH:
        why = f"the graph of neighbours parts most cleanly there (eigengap {chosen.eigengap:.2f})"
    else:
        why = f"a typical one lies {chosen.separation:.1f} standard deviations from its neighbour (separation)"
        if (chosen.elbow or 0) >= SHARP_ELBOW:
            why += f", and more clusters gain little (elbow {chosen.elbow:.1f})"
    returns = "They return" if (chosen.stability or 0) >= STABLE else "Some shift"
    sentences = [
        f"The rows form k={chosen.k} {'distinct ' if structure == 'strong' else ''}groups: {why}.",
        f"{returns} when the rows are resampled (stability {chosen.stability or 0:.2f}).",
    ]
    if structure == "weak":
        sentences.append("The evidence is not clear-cut, so other values of k are defensible.")
    elif coarser:
        sentences.append(f"They also join into larger groups, at k={coarser[0]}.")
    return " ".join(sentences)


def _about_segments(chosen: Evidence, opening: str) -> str:
    if chosen.silhouette is None:
        return f"k={chosen.k} is all that these rows and this range allow."
    stability, share = chosen.stability or 0, f"{chosen.smallest_share:.1%}"
    returns = "It returns" if stability >= STABLE else "Its borders shift"
    size = f"its smallest segment holds {share} of the rows"
    if chosen.smallest_share < TINY_SHARE:
        size = f"like the other cuts it has a small segment, with {share} of the rows"
    return (
        f"{opening}, so k={chosen.k} is a convenient cut of a continuum. "
        f"{returns} when the rows are resampled (stability {stability:.2f}), and {size}."
    )


def at_range_end(k: int, rows: Sequence[Evidence], allowed: range) -> str:
    """Returns a sentence to add to a reason if the range, and not the rows, may have set k."""
    if len(allowed) == 1 and k > 2:
        return " It is the only k in the range."
    if k == allowed[-1]:
        return " It is at the top of the range" + (", so a higher k_max may suit better." if rows[-1].k > k else ".")
    return " It is at the bottom of the range, so a lower k_min may suit better." if k == allowed[0] > 2 else ""


def judge(rows: Sequence[Evidence], allowed: range, *, continuum_in: str | None = None) -> Verdict:
    """Chooses k within `allowed`. `rows` rise in k from 1, and cover it and, where possible, its neighbours.

    `continuum_in` names a part of the data that has shown no groups, which settles that there are none.
    """
    within = [row for row in rows if row.k in allowed]
    groups, segments = [] if continuum_in else _groups(within), _segments(within)
    chosen = (groups or segments)[0]

    structure = _structure(chosen) if groups else "none"
    if groups:
        reason = _about_groups(chosen, structure, [row.k for row in groups if row.k < chosen.k])
    else:
        reason = _about_segments(chosen, f"No k in the range parts {continuum_in or 'the rows'} into distinct groups")

    votes = by_method(rows, allowed)
    rivals = [row.k for row in (groups if structure == "strong" else groups + segments)] + list(votes.values())
    alternatives = [k for k in dict.fromkeys(rivals) if k and k != chosen.k][:MOST_ALTERNATIVES]
    return Verdict(chosen.k, structure, reason + at_range_end(chosen.k, rows, allowed), alternatives, votes)
