"""A model's anomaly scores. Its detector is made from the rows that it keeps, when one is first asked for."""

import numpy as np

from clusterd.core.anomalies.detector import REACH, Calibration, Cutoffs, Detector, calibrate, outlier_distances
from clusterd.core.anomalies.modes import find_modes
from clusterd.core.arrays import Doubles, Floats, Labels, Points
from clusterd.core.run import Run, serial_blas
from clusterd.model.model import Model
from clusterd.preprocess.encoding import Encoded

# A ring or a spiral is followed closely, or the hole in it would count as normal.
SHAPE_REACH = 0.01
# A mode that the caller cut finely is judged as finely: by this many of its clusters' rows.
CLUSTERS_IN_REACH = 2


def calibration_of(model: Model, run: Run) -> Calibration:
    """Returns the detector of a fitted model, with the outlier distances of its training rows."""
    if "calibration" not in model.derived:
        with serial_blas():
            model.derived["calibration"] = _calibrate(model, run)
    calibration: Calibration = model.derived["calibration"]
    return calibration


def _calibrate(model: Model, run: Run) -> Calibration:
    sample = model.sample
    points, is_isotropic = Points.of(sample.prepared, sample.weights), model.predictor.metric == "haversine"
    if not model.predictor.is_compact:
        clusters, modes = np.zeros(points.n, np.int32), np.zeros(len(model.sizes) + 1, np.int32)
        return calibrate(points, clusters, modes, np.array([SHAPE_REACH]), run, is_isotropic=is_isotropic)

    # By the rule, as a fresh row is labelled: size limits may have put a training row elsewhere.
    clusters = model.cluster_ids.searchsorted(model.predictor.predict(points.rows, run)[0]).astype(np.int32)
    modes, is_stray = find_modes(points, clusters, model.predictor.centres_by_id)
    reaches = np.clip(CLUSTERS_IN_REACH / np.bincount(modes), SHAPE_REACH, REACH)
    settled = np.flatnonzero(~is_stray[clusters])
    return calibrate(points.part(settled), clusters[settled], modes, reaches, run, is_isotropic=is_isotropic)


def detector_of(model: Model, run: Run) -> Detector:
    """Returns the detector that an imported model came with, or else that of the training rows."""
    return model.detector or calibration_of(model, run).detector


def has_detector(model: Model) -> bool:
    """Whether scoring a row takes only a moment."""
    return model.detector is not None or "calibration" in model.derived


def measure(
    model: Model, encoded: Encoded, prepared: Floats, labels: Labels, distances: Doubles, run: Run
) -> tuple[Labels, Doubles]:
    """Returns each row's mode and its outlier distance, in which a stray value counts in full."""
    detector = detector_of(model, run)
    modes = detector.modes.take(model.cluster_ids.searchsorted(labels))
    if detector.measures is None:
        return modes, distances
    return modes, outlier_distances(
        model.preprocessor.without_limits(encoded, prepared, run), modes, detector.measures, run
    )


def cutoffs_at(model: Model, contamination: float, run: Run) -> Cutoffs:
    """Returns the cutoffs. The last ones are remembered, since callers seldom change the contamination."""
    known: tuple[float, Cutoffs] | None = model.derived.get("cutoffs")
    if known is None or known[0] != contamination:
        known = model.derived["cutoffs"] = contamination, detector_of(model, run).cutoffs(contamination)
    return known[1]


def anomaly_scores(
    model: Model, encoded: Encoded, prepared: Floats, labels: Labels, distances: Doubles, contamination: float, run: Run
) -> Doubles:
    """Returns each row's score; above 1 it is an anomaly."""
    return cutoffs_at(model, contamination, run).scores(*measure(model, encoded, prepared, labels, distances, run))
