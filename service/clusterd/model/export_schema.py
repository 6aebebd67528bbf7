"""A model as JSON, to take away and to bring back. Nothing that comes back is trusted until it is checked here."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, create_model, model_validator

from clusterd.core.algorithms.registry import ALGORITHMS
from clusterd.core.anomalies.detector import TAILS
from clusterd.core.arrays import MAX_VALUE, lengths
from clusterd.core.metrics.distances import SPHERICAL, Metric
from clusterd.core.options import STRICT, Number
from clusterd.core.predictors.nearest_prototype import NearestPrototype
from clusterd.model.stored import read_features
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoders.registry import ENCODERS
from clusterd.preprocess.encoding import Missing
from clusterd.tables.rows import MAX_COLUMNS, DecimalMark, name_key

Positive = Annotated[float, Field(gt=0)]
Id = Annotated[int, Field(ge=0, lt=2**30)]
Matrix = list[list[Number]]


class Strict(BaseModel):
    model_config = STRICT


class _CommonFields(Strict):
    names: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1, max_length=MAX_COLUMNS)]
    kinds: list[str]
    fills: list[Number]


if TYPE_CHECKING:
    PortableFeatures = _CommonFields
else:
    # What each kind of feature stores beside those, by the feature's name.
    _OWN_FIELDS = {key: (dict[str, of], {}) for one in ENCODERS.values() for key, of in one.stored_fields.items()}
    PortableFeatures = create_model("PortableFeatures", __base__=_CommonFields, **_OWN_FIELDS)


class PortableScaling(Strict):
    logged: list[bool]
    offsets: list[Number]
    factors: list[Positive]


class PortableCompressedScaling(Strict):
    lows: list[Number | None]
    highs: list[Number | None]
    knees: list[Annotated[Number, Field(ge=0)]]
    offsets: list[Number]
    factors: list[Positive]


class PortablePreprocessor(Strict):
    features: PortableFeatures
    scaling: PortableScaling | PortableCompressedScaling
    named: bool
    n_columns: Annotated[int, Field(ge=1, le=MAX_COLUMNS)]
    precision: Literal["float32", "float64"]
    missing: Missing
    skips_missing: bool
    markers: list[str]
    decimal: DecimalMark | None
    id_column: str | None
    metric: Metric


class PortablePrototypes(Strict):
    rows: Matrix
    owners: list[Annotated[int, Field(ge=-1)]]
    reach: list[Annotated[float, Field(ge=0)]]


class PortablePredictor(Strict):
    centres: Matrix
    ids: list[Id]
    metric: Metric
    unit: Positive
    prototypes: PortablePrototypes | None


class PortableMeasures(Strict):
    factors: list[list[Positive]]
    reaches: list[Annotated[float, Field(gt=0, le=1)]]
    starts: list[int]
    prototypes: Matrix
    shares: list[Annotated[float, Field(gt=0, le=1)]]
    variances: list[Annotated[float, Field(ge=0)]]


class PortableDetector(Strict):
    modes: list[Id]
    shares: list[Annotated[float, Field(gt=0, le=1)]]
    thresholds: list[list[Positive]]
    measures: PortableMeasures | None


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _is_shaped(rows: list[list[float]], n: int, d: int) -> bool:
    return len(rows) == n and all(len(row) == d for row in rows)


class PortableModel(Strict):
    """docs/models.md says how these label a row."""

    algorithm: str
    preparation: PortablePreprocessor
    rule: PortablePredictor
    sizes: list[Annotated[int, Field(ge=0, le=2**53)]]
    means: Matrix
    next_id: Id
    contamination: Annotated[float, Field(ge=TAILS[0], le=0.5)]
    follows_rule: bool
    detector: PortableDetector | None

    @cached_property
    def _encoders(self) -> list[Encoder]:
        features = self.preparation.features
        _require(len(features.kinds) == len(features.fills) == len(features.names), "kinds and fills must follow names")
        _require(set(features.kinds) <= set(ENCODERS), f"kinds must be among {', '.join(ENCODERS)}")
        return read_features(features.model_dump())

    @property
    def _widths(self) -> tuple[int, int]:
        """Of encoded rows, and of prepared ones."""
        width = sum(encoder.width for encoder in self._encoders)
        return width, 3 if self.rule.metric == "haversine" else width

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        """Kernels do not check their indices, so every length must be right before one runs."""
        self._check_preparation()
        self._check_clusters()
        self._check_rule()
        self._check_detector()
        return self

    def _check_preparation(self) -> None:
        features, metric, width = self.preparation.features, self.rule.metric, self._widths[0]
        _require(len(set(map(name_key, features.names))) == len(features.names), "features must differ")
        for name, values in self.preparation.scaling:
            _require(len(values) == width, f"scaling.{name} needs {width} values")
        _require(self.preparation.metric == metric, "preparation and rule must have one metric")
        _require(not (self.preparation.skips_missing and metric in SPHERICAL), f"{metric} cannot skip missing cells")
        are_two_numbers = [encoder.reads_numbers for encoder in self._encoders] == [True, True]
        _require(metric != "haversine" or are_two_numbers, "haversine needs two number features")

    def _check_clusters(self) -> None:
        rule, k, (width, d) = self.rule, len(self.rule.ids), self._widths
        _require(len(set(rule.ids)) == k, "ids must differ")
        _require(max(rule.ids, default=-1) < self.next_id, "ids must be below next_id")
        _require(len(self.sizes) == k, f"sizes must be {k} numbers")
        _require(_is_shaped(self.means, k, width), f"means must be {k} rows of {width} numbers")
        _require(_is_shaped(rule.centres, k, d), f"rule.centres must be {k} rows of {d} numbers")
        _require(np.abs(rule.centres).max(initial=0) <= 10 * MAX_VALUE / rule.unit, "rule.unit is too large")
        if rule.metric in SPHERICAL:
            are_units = np.allclose(lengths(np.reshape(rule.centres, (k, d))), 1, atol=1e-4)
            _require(rule.unit == 1 and are_units, "centres must have length 1 under this metric")

    def _check_rule(self) -> None:
        prototypes, k, d = self.rule.prototypes, len(self.rule.ids), self._widths[1]
        _require(self.algorithm in ALGORITHMS, f"algorithm must be one of {', '.join(ALGORITHMS)}")
        needs_prototypes = ALGORITHMS[self.algorithm].predictor is NearestPrototype
        _require((prototypes is not None) == needs_prototypes, "prototypes do not fit the algorithm")
        if prototypes is None:
            _require(k, "a model without prototypes needs a centre")
            return
        m = len(prototypes.owners)
        _require(_is_shaped(prototypes.rows, m, d), f"prototypes need {m} rows of {d} numbers")
        _require(len(prototypes.reach) in (0, m), f"prototypes need {m} reaches, or none")
        _require(max(prototypes.owners, default=-1) < k, "a prototype's owner must be a cluster's position")

    def _check_detector(self) -> None:
        if (detector := self.detector) is None:
            return
        count, d, measures = len(detector.shares), self._widths[1], detector.measures
        clusters = len(self.rule.ids) + (self.rule.prototypes is not None)
        _require(len(detector.modes) == clusters and max(detector.modes) < count, "every cluster needs a mode")
        _require(_is_shaped(detector.thresholds, count, len(TAILS)), f"every mode needs {len(TAILS)} thresholds")
        if measures:
            m, starts = len(measures.shares), measures.starts
            _require(
                _is_shaped(measures.factors, count, d) and len(measures.reaches) == count, "every mode needs units"
            )
            _require(_is_shaped(measures.prototypes, m, d) and len(measures.variances) == m, "prototypes are uneven")
            are_spans = starts == sorted(set(starts)) and len(starts) == count + 1 and (starts[0], starts[-1]) == (0, m)
            _require(are_spans, "every mode needs prototypes")
