"""Makes of a clustering the model that is stored."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Labels, Points
from clusterd.core.assignment import tally
from clusterd.core.fitting import Clustering, clustered
from clusterd.core.run import Run
from clusterd.core.silhouette import sample_by_cluster
from clusterd.insight.lineage import renumber
from clusterd.insight.model import Model, Seen, pack_ids
from clusterd.tables.gaps import count_gaps, without_fills
from clusterd.tables.output import among_all
from clusterd.tables.rows import Rows, take
from clusterd.tables.training import Training

SAMPLE_ROWS, SAMPLE_BYTES = 5000, 2 * 2**20


class Fitted(NamedTuple):
    """The caller's rows, as they came, prepared, and clustered."""

    rows: Rows
    training: Training
    clustering: Clustering


def _encoded_means(fitted: Fitted, run: Run) -> Doubles:
    """Means pass back through a linear scaling, and places have theirs on the sphere; others are taken anew."""
    preparation, clustering = fitted.training.preparation, fitted.clustering
    means = preparation.unprepare(clustering.means)
    if preparation.metric == "haversine":
        return means
    if not preparation.is_linear:
        encoded = Points.of(preparation.encode(fitted.rows, run).matrix)
        means = tally(*clustered(encoded, clustering.labels), means, run).means()
    if not fitted.training.filled:
        return means
    gaps = count_gaps(fitted.training.filled, clustering.labels, means.shape)
    return without_fills(means, gaps / clustering.sizes[:, None], preparation)


def _sample_rows(training: Training, clustering: Clustering) -> Indices:
    n, rng = training.points.n, np.random.default_rng(0)
    size = min(SAMPLE_ROWS, max(1, SAMPLE_BYTES // training.points.rows[0].nbytes))
    if n <= size:
        return np.arange(n)
    sizes = np.bincount(clustering.labels + 1).astype(np.float64)
    return np.sort(rng.permutation(sample_by_cluster(clustering.labels + 1, sizes, size, rng))[:size])


def _trace(clustering: Clustering) -> tuple[Doubles, Doubles]:
    """Inertias and centres in the model's units: squared chords are scaled so that the last is its inertia."""
    trace, rule = clustering.found.trace, clustering.rule
    inertias = np.array([step.inertia for step in trace])
    if len(trace) and inertias[-1] > 0 and not clustering.spec.trim:
        inertias *= clustering.inertia / inertias[-1]
    frames = [step.centres[np.argsort(rule.ids)] * rule.unit for step in trace if step.centres is not None]
    return inertias, np.array(frames).reshape(len(frames), *rule.centres.shape)


def _seen(fitted: Fitted, run: Run) -> Seen:
    rows, training, clustering = fitted
    distances = clustering.distances
    # float32 rows have no more precision to give, so their distances take half the room.
    if training.points.rows.dtype == np.float32 and np.fmax.reduce(distances) < np.finfo(np.float32).max:
        distances = distances.astype(np.float32)
    chosen = training.positions(_sample_rows(training, clustering))
    sample = training.preparation.encode(take(rows, chosen), run)
    inertias, history = _trace(clustering)
    return Seen(
        labels=among_all(clustering.labels, training.kept, len(rows)),
        distances=among_all(distances, training.kept, len(rows)),
        packed_ids=pack_ids(training.ids),
        sample_rows=chosen,
        sample=sample.matrix,
        sample_gaps=dict(sample.filled),
        inertias=inertias,
        history=history,
    )


def assemble(fitted: Fitted, contamination: float, run: Run) -> Model:
    clustering = fitted.clustering
    return Model(
        algorithm=clustering.spec.algorithm,
        preparation=fitted.training.preparation,
        rule=clustering.rule,
        sizes=clustering.sizes,
        means=_encoded_means(fitted, run),
        next_id=len(clustering.sizes),
        contamination=contamination,
        follows_rule=not clustering.spec.is_sized,
        detector=None,
        seen=_seen(fitted, run),
    )


def renumbered(model: Model, fitted: Fitted, ids: Labels, next_id: int) -> tuple[Model, Fitted]:
    """With cluster c known as ids[c]. The clustering's labels stay positions, now among the ids as they rise."""
    order, seen, clustering = np.argsort(ids), model.training(), fitted.clustering
    rule, sizes = replace(model.rule, ids=ids[model.rule.ids]), model.sizes[order]
    seen = replace(seen, labels=renumber(seen.labels, ids), history=seen.history[:, order])
    next_id = max(next_id, int(ids.max(initial=-1)) + 1)
    model = replace(model, rule=rule, sizes=sizes, means=model.means[order], next_id=next_id, seen=seen)
    positions = renumber(clustering.labels, np.argsort(order).astype(np.int32))
    clustering = clustering._replace(rule=rule, sizes=sizes, means=clustering.means[order], labels=positions)
    return model, fitted._replace(clustering=clustering)
