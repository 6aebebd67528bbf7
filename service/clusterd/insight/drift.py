"""Whether new rows still look like the training rows.

A shift counts only if it is both large and beyond chance. Few rows show large shifts by chance, and very many
show that tiny ones are real; asking for both keeps the verdict steady at any size.
"""

from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Floats, Indices, Labels
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, Notice, listed
from clusterd.insight.anomalies import calibration_of, cutoffs_at, measure
from clusterd.model.model import Model
from clusterd.preprocess.encoding import Encoded
from clusterd.tables.rows import Rows

# In the population stability index, 0.1 is the customary line for a shift that matters.
LARGE_SHIFT = 0.1
# Distances in training are a little short even after correction, since the fit chose each row's cluster.
LARGE_DISTANCE_SHIFT = 0.2
# Rows that lie nearer than before are no cause for alarm; the training rows themselves do.
FARTHER, MUCH_FARTHER = 1.03, 1.3
FALSE_ALARMS = 1e-3
MOST_ROWS, MOST_CELLS = 200_000, 20_000_000
DECILES = np.linspace(0.1, 0.9, 9)
USUAL_ANOMALIES, SOME_ANOMALIES, MANY_ANOMALIES = 0.01, 0.015, 0.04


class Test(TypedDict):
    """`psi` is the population stability index, and `p_value` the chance of so large a one without any drift."""

    drifted: bool
    psi: float
    p_value: float


class ClusterShare(TypedDict):
    id: int
    expected: float
    observed: float


class ShareDrift(Test):
    clusters: list[ClusterShare]


class DistanceDrift(Test):
    """`ratio` is of the mean outlier distances, new to training. Without drift, `anomaly_share` is about 1%."""

    ratio: float
    anomaly_share: float


class FeatureDrift(Test):
    name: str


class Drift(TypedDict):
    """The evidence rests on `sampled_rows` of the `n_rows` sent. Features are listed by falling `psi`."""

    model_id: str
    verdict: Literal["stable", "drifted"]
    reason: str
    n_rows: int
    sampled_rows: int
    shares: ShareDrift
    distances: DistanceDrift
    features: list[FeatureDrift]
    warnings: list[Notice]


class _Judge(NamedTuple):
    tests: int

    def compare(self, expected: Doubles, observed: Doubles, large: float = LARGE_SHIFT) -> Test:
        """Two histograms, in effective rows, by a G-test."""
        from scipy.special import chdtrc, xlogy

        table = np.array([expected, observed], np.float64)[:, expected + observed > 0]
        shares = (table + 0.5) / (table + 0.5).sum(axis=1, keepdims=True)
        psi = float(((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum())
        statistic = 2 * xlogy(table, table * table.sum() / np.outer(table.sum(axis=1), table.sum(axis=0))).sum()
        freedom, totals = max(1, table.shape[1] - 1), table.sum(axis=1)
        # Williams's correction, for small counts.
        sparseness = [totals.sum() * (1 / margin).sum() - 1 for margin in (totals, table.sum(axis=0))]
        williams = 1 + np.prod(sparseness) / (6 * totals.sum() * freedom)
        p_value = float(chdtrc(freedom, max(statistic, 0) / min(williams, 2)))
        return Test(drifted=bool(psi > large and p_value < FALSE_ALARMS / self.tests), psi=psi, p_value=p_value)

    def compare_values(self, old: Floats, weights: Doubles, new: Floats, large: float = LARGE_SHIFT) -> Test:
        # Each decile is a bin of its own too, or a column that is mostly one value would hide the rest.
        edges = np.unique(np.quantile(old, DECILES, method="lower")).astype(np.float64)

        def bins(values: Floats) -> Indices:
            return edges.searchsorted(values, "left") + edges.searchsorted(values, "right")

        tied = np.bincount(bins(old), minlength=2 * len(edges) + 1) > 0.02 * len(old) + 1
        merged = np.cumsum(tied | (np.arange(len(tied)) % 2 == 0))
        expected = np.bincount(merged[bins(old)], weights, merged[-1] + 1).astype(float)
        observed = np.bincount(merged[bins(new)], minlength=merged[-1] + 1).astype(float)
        return self.compare(expected, observed, large)


def _features(model: Model, encoded: Floats, judge: _Judge) -> list[FeatureDrift]:
    sample, tests = model.sample, []
    weights = sample.weights * sample.weights.sum() / (sample.weights**2).sum()
    for feature, span in zip(model.preprocessor.features, model.preprocessor.spans, strict=True):
        if not feature.is_quantity:
            counts = encoded[:, span].sum(axis=0, dtype=np.float64)
            unseen = len(encoded) - counts.sum()
            test = judge.compare(np.append(weights @ sample.encoded[:, span], 0), np.append(counts, unseen))
        else:
            test = judge.compare_values(sample.encoded[:, span.start], weights, encoded[:, span.start])
        tests.append(FeatureDrift(name=feature.name, **test))
    return sorted(tests, key=lambda test: -test["psi"])


def _shares(model: Model, labels: np.ndarray, judge: _Judge, run: Run) -> ShareDrift:
    old = (
        model.require_training_data().labels
        if model.follows_predictor
        else model.predictor.predict(model.sample.prepared, run)[0]
    )
    ids = np.append(-1, model.cluster_ids)
    expected, observed = (
        np.bincount(ids.searchsorted(side[side >= -1]), minlength=len(ids)).astype(float) for side in (old, labels)
    )
    rows = zip(ids.tolist(), (expected / expected.sum()).tolist(), (observed / observed.sum()).tolist(), strict=True)
    clusters = [
        ClusterShare(id=cluster, expected=was, observed=now) for cluster, was, now in rows if cluster >= 0 or was or now
    ]
    return ShareDrift(clusters=clusters, **judge.compare(expected, observed))


def _distances(model: Model, modes: Labels, distances: Doubles, judge: _Judge, run: Run) -> DistanceDrift:
    usual, cutoffs = calibration_of(model, run), cutoffs_at(model, USUAL_ANOMALIES, run).distances
    old, new = usual.distances / cutoffs[usual.modes], distances / cutoffs[modes]
    # Weighted to the new rows' mix of modes, so that a shift in shares is not counted here again.
    mix = np.bincount(modes, minlength=len(cutoffs)) / np.bincount(usual.modes, usual.weights)
    weights = usual.weights * mix[usual.modes] + 1e-12
    weights *= weights.sum() / (weights**2).sum()
    test = judge.compare_values(old, weights, new, LARGE_DISTANCE_SHIFT)
    share = float(np.mean(new > 1))
    ratio = float(new.mean() / (np.average(old, weights=weights) or 1))
    test["drifted"] &= ratio > FARTHER
    if share > (SOME_ANOMALIES if ratio > MUCH_FARTHER else MANY_ANOMALIES):
        expected = len(old) * np.array([USUAL_ANOMALIES, 1 - USUAL_ANOMALIES])
        test["drifted"] |= judge.compare(expected, len(new) * np.array([share, 1 - share]), 0)["drifted"]
    return DistanceDrift(ratio=ratio, anomaly_share=share, **test)


def _at_most(most: int, encoded: Encoded) -> Encoded:
    if len(encoded.matrix) <= most:
        return encoded
    some = np.sort(np.random.default_rng(0).choice(len(encoded.matrix), most, replace=False))
    return encoded._replace(
        matrix=encoded.matrix[some],
        kept=some if encoded.kept is None else encoded.kept[some],
        filled={column: missing[some] for column, missing in encoded.filled.items()},
    )


def drift(model_id: str, model: Model, rows: Rows, run: Run) -> Drift:
    """Compares rows with the model's training rows in cluster shares, outlier distances and each feature."""
    encoded = model.preprocessor.encode(rows, run)
    if not len(encoded.matrix):
        raise InvalidInputError(
            "no_rows", "No row can be compared: each has no values, or a gap that this model drops."
        )
    encoded = _at_most(min(MOST_ROWS, MOST_CELLS // encoded.matrix.shape[1]), encoded)
    prepared = model.preprocessor.prepare(encoded, model.predictor, run)

    judge = _Judge(len(model.preprocessor.features) + 3)
    labels, to_centres = model.predictor.predict(prepared, run)
    shares = _shares(model, labels, judge, run)
    features = _features(model, encoded.matrix, judge)
    distances = _distances(model, *measure(model, encoded, prepared, labels, to_centres, run), judge, run)

    parts = {"the clusters' shares": shares["drifted"], "the distances to the clusters": distances["drifted"]}
    findings = [part for part, has_drifted in parts.items() if has_drifted]
    if shifted := [feature["name"] for feature in features if feature["drifted"]]:
        findings.append(listed(shifted))
    reason = "Nothing has shifted both by much and by more than chance allows."
    if findings:
        reason = f"Shifted by more than chance allows: {'; '.join(findings)}."
    return Drift(
        model_id=model_id,
        verdict="drifted" if findings else "stable",
        reason=reason,
        n_rows=model.preprocessor.count_rows(rows),
        sampled_rows=len(prepared),
        shares=shares,
        distances=distances,
        features=features,
        warnings=list(encoded.notices),
    )
