"""A model's stored form: builtins and arrays under fixed keys, in an artifact and in an export.

The keys are a promise to users, so they are written out here and follow no class. A change to them needs a new
VERSION, a step in UPGRADES, and a folder in tests/stored from the release before.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clusterd.core.anomalies.detector import Detector
from clusterd.core.arrays import Doubles
from clusterd.core.kernels.measure import Measures
from clusterd.core.predictors.base import Predictor
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.predictors.nearest_prototype import NearestPrototype, Prototypes
from clusterd.errors import InvalidInputError
from clusterd.model.model import ExcludedSummary, LabelledRows, Model, TrainingData
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoders.registry import ENCODERS
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.preprocess.scaling import Scaling
from clusterd.tables.rows import tidy_name

Stored = dict[str, Any]

VERSION = 2
HEADER = {"format": "clusterd-model", "version": VERSION}


def _from_version_1(stored: Stored) -> Stored:
    """It had only numbers and categories, and filled their gaps. Its exports had thresholds on distances to centres."""
    upgraded = {key: value for key, value in stored.items() if key != "thresholds"} | {"detector": None}
    features = stored["preparation"]["features"]
    kinds = ["category" if name in features["levels"] else "number" for name in features["names"]]
    upgraded["preparation"] = stored["preparation"] | {"features": features | {"kinds": kinds}, "skips_missing": False}
    if stored.get("seen"):
        upgraded["seen"] = stored["seen"] | {"excluded": None}

    if np.iterable(thresholds := stored.get("thresholds")):
        k = len(stored["thresholds"])
        upgraded["detector"] = {
            "modes": list(range(k)),
            "shares": [1 / k for _ in range(k)],
            "thresholds": thresholds,
            "measures": None,
        }
    return upgraded


# Each step takes the version that it is listed under to the next.
UPGRADES: dict[int, Callable[[Stored], Stored]] = {1: _from_version_1}


def upgraded(stored: Stored) -> Stored:
    """Returns the stored form of any released version as that of this one."""
    try:
        for version, step in UPGRADES.items():
            if stored.get("version") == version:
                stored = step(stored) | {"version": version + 1}
    except (KeyError, TypeError):  # only an export can be so, since an artifact has a digest
        raise InvalidInputError("invalid_export", "The export lacks parts that its version has.") from None
    return stored


def _doubles(values: Any) -> Doubles:
    return np.array(values, np.float64)


def _matrix(rows: Any, width: int) -> Doubles:
    """As JSON, a matrix without rows has lost its width."""
    return _doubles(rows).reshape(-1, width)


def _write_features(features: list[Encoder]) -> Stored:
    """By field and not one by one: pickling a thousand small dicts takes longer than many a fit.

    They are named as the training file spelled them, which is how a database knows them.
    """
    headers = [feature.header or feature.name for feature in features]
    fields: Stored = {field: {} for encoder in ENCODERS.values() for field in encoder.stored_fields}
    for header, feature in zip(headers, features, strict=True):
        for field, value in feature.to_stored().items():
            fields[field][header] = value
    kinds, fills = [feature.kind for feature in features], _doubles([feature.fill for feature in features])
    return {"names": headers, "kinds": kinds, "fills": fills, **fields}


def read_features(stored: Stored) -> list[Encoder]:
    """Returns the encoders in a stored form, or raises ValueError."""
    features = []
    for header, kind, fill in zip(stored["names"], stored["kinds"], stored["fills"], strict=True):
        encoder = ENCODERS[kind]
        own = {field: stored[field][header] for field in encoder.stored_fields if header in stored.get(field, ())}
        features.append(encoder.from_stored(own, name=tidy_name(header), header=header, fill=float(fill)))
    return features


def _write_scaling(scaling: Scaling) -> Stored:
    """`logged` is there only if it tells all, so that a program which knows nothing else fails and does not err."""
    linear = {"offsets": scaling.offsets, "factors": scaling.factors}
    if len(scaling.limited) or (scaling.knees[scaling.logged] != 1).any():
        return {"lows": scaling.lows, "highs": scaling.highs, "knees": scaling.knees, **linear}
    return {"logged": scaling.knees > 0, **linear}


def _read_scaling(stored: Stored) -> Scaling:
    offsets, factors = _doubles(stored["offsets"]), _doubles(stored["factors"])
    if "logged" in stored:
        return replace(
            Scaling.identity(len(factors)), knees=_doubles(stored["logged"]), offsets=offsets, factors=factors
        )
    return Scaling(_doubles(stored["lows"]), _doubles(stored["highs"]), _doubles(stored["knees"]), offsets, factors)


def _write_preprocessor(preprocessor: Preprocessor) -> Stored:
    return {
        "features": _write_features(preprocessor.features),
        "scaling": _write_scaling(preprocessor.scaling),
        "named": preprocessor.named,
        "n_columns": preprocessor.n_columns,
        "precision": preprocessor.precision,
        "missing": preprocessor.missing,
        "skips_missing": preprocessor.skips_missing,
        "markers": preprocessor.markers,
        "decimal": preprocessor.decimal,
        "id_column": preprocessor.id_column,
        "metric": preprocessor.metric,
    }


def _read_preprocessor(stored: Stored) -> Preprocessor:
    return Preprocessor(
        features=read_features(stored["features"]),
        scaling=_read_scaling(stored["scaling"]),
        named=stored["named"],
        n_columns=stored["n_columns"],
        precision=stored["precision"],
        missing=stored["missing"],
        skips_missing=stored["skips_missing"],
        markers=stored["markers"],
        decimal=stored["decimal"],
        id_column=stored["id_column"],
        metric=stored["metric"],
    )


def _write_predictor(predictor: Predictor) -> Stored:
    stored = {"centres": predictor.centres, "ids": predictor.ids, "metric": predictor.metric, "unit": predictor.unit}
    if isinstance(predictor, NearestPrototype):
        prototypes = predictor.prototypes
        return stored | {
            "prototypes": {"rows": prototypes.rows, "owners": prototypes.owners, "reach": prototypes.reach}
        }
    return stored | {"prototypes": None}


def _read_predictor(stored: Stored, width: int) -> Predictor:
    shared: Stored = {
        "centres": _matrix(stored["centres"], width),
        "ids": np.array(stored["ids"], np.int32),
        "metric": stored["metric"],
        "unit": stored["unit"],
    }
    if prototypes := stored["prototypes"]:
        rows, owners = _matrix(prototypes["rows"], width), np.array(prototypes["owners"], np.int32)
        return NearestPrototype(**shared, prototypes=Prototypes(rows, owners, _doubles(prototypes["reach"])))
    return NearestCentre(**shared)


def _write_measures(measures: Measures) -> Stored:
    return {
        "factors": measures.factors,
        "reaches": measures.reaches,
        "starts": measures.starts,
        "prototypes": measures.prototypes,
        "shares": measures.shares,
        "variances": measures.variances,
    }


def _read_measures(stored: Stored) -> Measures:
    return Measures(
        factors=_doubles(stored["factors"]),
        reaches=_doubles(stored["reaches"]),
        starts=np.array(stored["starts"], np.intp),
        prototypes=_doubles(stored["prototypes"]),
        shares=_doubles(stored["shares"]),
        variances=_doubles(stored["variances"]),
    )


def _write_detector(detector: Detector) -> Stored:
    return {
        "modes": detector.modes,
        "shares": detector.shares,
        "thresholds": detector.thresholds,
        "measures": detector.measures and _write_measures(detector.measures),
    }


def _read_detector(stored: Stored) -> Detector:
    return Detector(
        modes=np.array(stored["modes"], np.int32),
        shares=_doubles(stored["shares"]),
        thresholds=_doubles(stored["thresholds"]),
        measures=stored["measures"] and _read_measures(stored["measures"]),
    )


def write_labels(rows: LabelledRows) -> Stored:
    """Returns the stored form of labelled rows, which after a fit on Dask is a file of its own for each part."""
    return {"labels": rows.labels, "distances": rows.distances, "packed_ids": rows.packed_ids}


def read_labels(stored: Stored) -> LabelledRows:
    """Returns the labelled rows that `write_labels` stored."""
    return LabelledRows(labels=stored["labels"], distances=stored["distances"], packed_ids=stored["packed_ids"])


def _write_excluded(excluded: ExcludedSummary) -> Stored:
    return {"features": _write_features(excluded.encoders), "means": excluded.means, "sample": excluded.sample}


def _read_excluded(stored: Stored) -> ExcludedSummary:
    return ExcludedSummary(read_features(stored["features"]), means=stored["means"], sample=stored["sample"])


def _write_training_data(data: TrainingData) -> Stored:
    return write_labels(data) | {
        "sample_rows": data.sample_rows,
        "sample": data.sample,
        "sample_gaps": data.sample_missing,
        "inertias": data.inertias,
        "history": data.history,
        "excluded": data.excluded and _write_excluded(data.excluded),
        "numbers": data.numbers,
        "label_files": data.label_files,
    }


def _read_training_data(stored: Stored) -> TrainingData:
    return TrainingData(
        **vars(read_labels(stored)),
        sample_rows=stored["sample_rows"],
        sample=stored["sample"],
        sample_missing=stored["sample_gaps"],
        inertias=stored["inertias"],
        history=stored["history"],
        excluded=stored["excluded"] and _read_excluded(stored["excluded"]),
        numbers=stored["numbers"],
        label_files=stored["label_files"],
    )


def write_model(model: Model) -> Stored:
    """Returns a model's stored form. One without training data, as in an export, has no key for it."""
    stored = HEADER | {
        "algorithm": model.algorithm,
        "preparation": _write_preprocessor(model.preprocessor),
        "rule": _write_predictor(model.predictor),
        "sizes": model.sizes,
        "means": model.means,
        "next_id": model.next_id,
        "contamination": model.contamination,
        "follows_rule": model.follows_predictor,
        "detector": model.detector and _write_detector(model.detector),
    }
    return stored | ({"seen": _write_training_data(model.training_data)} if model.training_data else {})


def read_model(stored: Stored) -> Model:
    """Returns the model in a stored form of this version, whose arrays may be lists."""
    preprocessor = _read_preprocessor(stored["preparation"])
    width = len(preprocessor.scaling.factors)
    return Model(
        algorithm=stored["algorithm"],
        preprocessor=preprocessor,
        predictor=_read_predictor(stored["rule"], 3 if preprocessor.metric == "haversine" else width),
        sizes=np.array(stored["sizes"], np.intp),
        means=_matrix(stored["means"], width),
        next_id=stored["next_id"],
        contamination=stored["contamination"],
        follows_predictor=stored["follows_rule"],
        detector=stored["detector"] and _read_detector(stored["detector"]),
        training_data=_read_training_data(stored["seen"]) if stored.get("seen") else None,
    )
