"""A model as JSON, to take away and to bring back. Nothing that comes back is trusted until it is checked here."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.core.arrays import Doubles, lengths
from service.core.metrics import SPHERICAL, Metric
from service.core.spec import DENSITY, Algorithm
from service.insight import anomalies
from service.insight.model import Model
from service.tables.encoding import Missing
from service.tables.rows import MAX_COLUMNS, MAX_VALUE, DecimalMark, name_key

Number = Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]
Positive = Annotated[float, Field(gt=0)]
Id = Annotated[int, Field(ge=0, lt=2**30)]
Matrix = list[list[Number]]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class PortableFeatures(Part):
    names: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1, max_length=MAX_COLUMNS)]
    fills: list[Number]
    levels: dict[str, Annotated[list[str], Field(min_length=1)]]
    codes: dict[str, list[Number]]


class PortableScaling(Part):
    logged: list[bool]
    offsets: list[Number]
    factors: list[Positive]


class PortablePreparation(Part):
    features: PortableFeatures
    scaling: PortableScaling
    named: bool
    n_columns: Annotated[int, Field(ge=1, le=MAX_COLUMNS)]
    precision: Literal["float32", "float64"]
    missing: Missing
    markers: list[str]
    decimal: DecimalMark | None
    id_column: str | None
    metric: Metric


class PortablePrototypes(Part):
    rows: Matrix
    owners: list[Annotated[int, Field(ge=-1)]]
    reach: list[Annotated[float, Field(ge=0)]]


class PortableRule(Part):
    centres: Matrix
    ids: list[Id]
    metric: Metric
    unit: Positive
    prototypes: PortablePrototypes | None


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _is_shaped(rows: list[list[float]], n: int, d: int) -> bool:
    return len(rows) == n and all(len(row) == d for row in rows)


class PortableModel(Part):
    """docs/models.md says how these label a row."""

    algorithm: Algorithm
    preparation: PortablePreparation
    rule: PortableRule
    sizes: list[Annotated[int, Field(ge=0, le=2**53)]]
    means: Matrix
    next_id: Id
    contamination: Annotated[float, Field(ge=anomalies.TAILS[0], le=0.5)]
    follows_rule: bool
    thresholds: list[list[Positive]] | None

    @property
    def _widths(self) -> tuple[int, int]:
        """Of encoded rows, and of prepared ones."""
        features = self.preparation.features
        width = sum(len(features.levels.get(name, [name])) for name in features.names)
        return width, 3 if self.rule.metric == "haversine" else width

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        """Kernels do not check their indices, so every length must be right before one runs."""
        self._check_preparation()
        self._check_clusters()
        self._check_rule()
        return self

    def _check_preparation(self) -> None:
        features, metric, width = self.preparation.features, self.rule.metric, self._widths[0]
        _require(len(features.fills) == len(features.names), "fills must follow names")
        _require({*features.levels, *features.codes} <= {*features.names}, "levels and codes must follow names")
        for names in (features.names, *features.levels.values()):
            _require(len(set(map(name_key, names))) == len(names), "features, and the levels of each, must differ")
        for name, values in self.preparation.scaling:
            _require(len(values) == width, f"scaling.{name} needs {width} values")
        _require(self.preparation.metric == metric, "preparation and rule must have one metric")
        _require(metric != "haversine" or (width == 2 and not features.levels), "haversine needs two number features")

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
        needs_prototypes = self.algorithm in (*DENSITY, "spectral")
        _require((prototypes is not None) == needs_prototypes, "prototypes do not fit the algorithm")
        if prototypes is None:
            has_thresholds = self.thresholds is not None and _is_shaped(self.thresholds, k, len(anomalies.TAILS))
            _require(k and has_thresholds, "every cluster needs a centre and thresholds")
            return
        m = len(prototypes.owners)
        _require(_is_shaped(prototypes.rows, m, d), f"prototypes need {m} rows of {d} numbers")
        _require(len(prototypes.reach) in (0, m), f"prototypes need {m} reaches, or none")
        _require(max(prototypes.owners, default=-1) < k, "a prototype's owner must be a cluster's position")
        _require(self.thresholds is None, "a model with prototypes has no thresholds")

    def to_model(self) -> Model:
        plain, (width, d) = self.model_dump(), self._widths

        def matrix(rows: list[list[float]], columns: int) -> Doubles:
            return np.array(rows, np.float64).reshape(-1, columns)

        plain["preparation"]["scaling"] = {
            name: np.array(values) for name, values in vars(self.preparation.scaling).items()
        }
        plain["rule"] |= {"centres": matrix(self.rule.centres, d), "ids": np.array(self.rule.ids, np.int32)}
        if found := self.rule.prototypes:
            plain["rule"]["prototypes"] = {
                "rows": matrix(found.rows, d),
                "owners": np.array(found.owners, np.int32),
                "reach": np.array(found.reach, np.float64),
            }
        plain |= {"sizes": np.array(self.sizes, np.intp), "means": matrix(self.means, width), "seen": None}
        plain["thresholds"] = None if self.thresholds is None else np.array(self.thresholds)
        return Model.from_plain(plain)


def without_rows(model: Model) -> dict[str, Any]:
    """The plain form for an export: with its anomaly thresholds, and without what it kept of its training rows."""
    thresholds = np.ascontiguousarray(anomalies.thresholds(model)) if model.rule.prototypes is None else None
    plain = replace(model, thresholds=thresholds, seen=None).to_plain()
    del plain["seen"]
    return plain
