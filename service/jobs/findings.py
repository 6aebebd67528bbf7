"""What a caller should be told about a fit, beyond its clusters."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from service.core.agreement import compare
from service.core.arrays import lengths
from service.core.fitting import Clustering
from service.core.selection.select import Selection
from service.errors import InvalidInputError, Notice, listed, quoted
from service.jobs.documents import Evaluation, Recommendation
from service.tables.output import row_ids
from service.tables.training import Training

MOST_CONFUSION_CELLS = 4_000_000
# A cluster is a few extreme rows if it has under this share of an even split, and of all rows...
TINY_OF_EVEN, TINY_OF_ALL = 0.1, 0.02
# ...and lies this many times farther from the middle than the ordinary rows typically do.
EXTREME = 4.0


def recommendation(selection: Selection) -> Recommendation:
    verdict = selection.verdict
    return Recommendation(
        recommended_k=verdict.k, structure=verdict.structure, reason=verdict.reason, alternatives=verdict.alternatives
    )


def evaluation(truth: pl.Series, clustering: Clustering) -> Evaluation:
    """Over the rows whose class is known."""
    known, k = truth.is_not_null().to_numpy(), len(clustering.centres)
    truth = row_ids(truth.drop_nulls())
    classes = truth.unique().sort()
    if not 0 < len(classes) * (k + 1) <= MOST_CONFUSION_CELLS:
        raise InvalidInputError(
            "invalid_option",
            f"truth has {len(classes)} distinct classes. Give a class that several rows share, not a measurement or an id.",
        )
    found = compare(classes.search_sorted(truth).to_numpy().astype(np.int32), clustering.labels[known], k)
    names = classes.to_list()
    return Evaluation(
        classes=[names[at] for at in found.order],
        confusion_matrix=found.confusion.tolist(),
        cluster_classes=[names[at] if at >= 0 else None for at in found.matches],
        accuracy=found.accuracy,
        ari=found.ari,
        nmi=found.nmi,
        n_rows=len(truth),
    )


def _outlier_notices(training: Training, clustering: Clustering) -> Iterator[Notice]:
    sizes, n = clustering.sizes, training.points.n
    tiny = sizes <= max(min(TINY_OF_EVEN / max(len(sizes), 1), TINY_OF_ALL) * n, n >= 10 * len(sizes))
    if not tiny.any() or tiny.all():
        return
    offsets = clustering.centres - np.average(clustering.centres[~tiny], 0, sizes[~tiny])
    probe = slice(None, None, n // 10_000 + 1)
    within = np.median(clustering.distances[probe])
    between = np.average(lengths(offsets[~tiny]), weights=sizes[~tiny])
    extreme = np.flatnonzero(tiny & (lengths(offsets) > EXTREME * np.hypot(within, between)))
    if not len(extreme):
        return
    rows = np.flatnonzero(np.isin(clustering.labels, extreme))
    rows = rows if training.kept is None else training.kept[rows]
    names = rows.tolist() if training.ids is None else row_ids(training.ids)[rows].to_list()
    column = int(np.abs(offsets[extreme]).max(axis=0).argmax())
    feature = next(
        name
        for name, span in zip(training.preparation.names, training.preparation.spans, strict=True)
        if column < span.stop
    )
    message = (
        f"{len(rows)} extreme row(s) hold {len(extreme)} cluster(s) of their own: {'rows' if training.ids is None else 'ids'} {listed(names)}, "
        f"mostly through {quoted(feature)}. If that is not wanted, correct them, set trim to {max(0.01, np.ceil(100 * len(rows) / n) / 100):g}, or list the column in log_columns."
    )
    yield Notice(code="outlier_cluster", message=message)


def fit_notices(training: Training, clustering: Clustering) -> Iterator[Notice]:
    if clustering.selection and (verdict := clustering.selection.verdict).structure != "strong":
        yield Notice(code="no_structure" if verdict.structure == "none" else "weak_structure", message=verdict.reason)
    if not clustering.converged:
        limit = "max_iter" if clustering.n_iter >= clustering.spec.max_iter else "time_limit"
        yield Notice(
            code="not_converged",
            message=f"The fit reached {limit} while rows were still changing cluster. Raise it for a better result.",
        )
    yield from _outlier_notices(training, clustering)
