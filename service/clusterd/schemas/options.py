"""What each route takes. pydantic validates the options, and describes them to OpenAPI.

Those of an algorithm, of preprocessing and of reading a file are inherited from the layer that uses them, so no
option is copied from one record to another, and none can be lost on the way.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from clusterd.core.algorithms.base import Algorithm, Estimator
from clusterd.core.algorithms.registry import ALGORITHMS
from clusterd.core.options import MAX_K, STRICT, AlgorithmOptions, EffortName, Seed
from clusterd.preprocess.options import PreprocessOptions
from clusterd.tables.readers.options import FileOptions
from clusterd.tables.writers import FileFormat

MAX_SWEEP_VALUES = 200
ROWS_NEED_A_FILE = "include=rows gives a file. Set format to csv, xlsx or parquet"


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Input should not hold a NUL character")
    return text


Name = Annotated[str, Field(max_length=200), AfterValidator(_without_nul)]
Contamination = Annotated[float, Field(ge=1e-6, le=0.5)]
if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Literal[tuple(ALGORITHMS)]

# Options that only some algorithms take, each with the name that an algorithm lists it under.
_SELECTIVE = {name: name for name in AlgorithmOptions.model_fields if name not in ("metric", "seed")}
_SELECTIVE |= {"weights": "weights", "weight_column": "weights", "k_min": "k", "k_max": "k"}


def _names_of(algorithms: Iterable[Algorithm]) -> str:
    return ", ".join(sorted(algorithm.name for algorithm in algorithms))


class DatasetOptions(FileOptions):
    """How to store rows."""

    name: Name | None = None
    missing: Literal["error", "keep"] = Field(
        "error", description="keep stores a matrix's missing numbers, for a fit to deal with. A table's always are."
    )


class RowsOptions(FileOptions):
    dataset_id: Name | None = Field(None, description="A stored dataset, in place of rows in the request.")


class ClusteringOptions(AlgorithmOptions, PreprocessOptions, RowsOptions):
    """What a fit and a k-selection share. The layers below take this very object, as the part that they declare."""

    algorithm: AlgorithmName = "kmeans"
    engine: Literal["auto", "local", "dask"] = Field(
        "auto", description="auto takes Dask, where it is set up, for a dataset too large for one worker."
    )
    name: Name | None = Field(None, description="A label for people.")

    @property
    def estimator(self) -> Estimator:
        """The algorithm that these options name, with them."""
        return Estimator(ALGORITHMS[self.algorithm], self)

    @property
    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        fields = type(self).model_fields
        return sorted(name for name in self.model_fields_set if getattr(self, name) != fields[name].default)

    def applies(self, option: str) -> bool:
        """Whether the option means anything to this algorithm."""
        return option not in _SELECTIVE or _SELECTIVE[option] in ALGORITHMS[self.algorithm].options

    def _knows_algorithm(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check_applicable(self) -> Self:
        if not self._knows_algorithm():
            return self
        for option in self.given:
            if not self.applies(option):
                takers = _names_of(one for one in ALGORITHMS.values() if _SELECTIVE[option] in one.options)
                raise ValueError(f"{option} does not apply to {self.algorithm}, only to {takers}. Remove it")
        if self.metric not in ALGORITHMS[self.algorithm].metrics:
            takers = _names_of(one for one in ALGORITHMS.values() if self.metric in one.metrics)
            raise ValueError(f"metric {self.metric} does not apply to {self.algorithm}. Use one of {takers}")
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        is_rescaled = self.scale not in ("auto", "none") or self.log_columns or self.feature_weights
        if self.metric == "haversine" and is_rescaled:
            raise ValueError("scale, log_columns and feature_weights do not apply to haversine, whose distances are km")
        if self.trim and self.has_size_limits:
            raise ValueError("trim does not apply together with min_size or max_size")
        for values, column in (("weights", "weight_column"), ("truth", "truth_column")):
            if getattr(self, values) is not None and getattr(self, column) is not None:
                raise ValueError(f"Give {values} or {column}, not both")
        if self.k_max is not None and not 0 <= self.k_max - self.k_min < MAX_SWEEP_VALUES:
            raise ValueError(f"k_max must be at least k_min, and less than {MAX_SWEEP_VALUES} above it")
        if self.fixed_k and {"k_min", "k_max"} & set(self.given):
            raise ValueError("k_min and k_max are the range for k auto. Give them or k, not both")
        if not isinstance(self.init, str) and len(set(map(np.shape, self.init))) != 1:
            raise ValueError("init must hold at least one centre, all of one length")
        return self


class FitOptions(ClusteringOptions):
    """How to fit a model."""

    contamination: Contamination = Field(
        0.01, description="The share of ordinary rows that /predict flags as anomalies."
    )
    previous_model: Name | None = Field(
        None, description="Take that model's other options, keep its cluster ids and names, and report the changes."
    )

    def _knows_algorithm(self) -> bool:
        """A refit's options are checked again once the previous model's have joined them."""
        return not self.previous_model or "algorithm" in self.model_fields_set

    @model_validator(mode="after")
    def _check_centres(self) -> Self:
        if not isinstance(self.init, str) and (self.k not in ("auto", len(self.init)) or len(self.init) > MAX_K):
            raise ValueError(f"init has {len(self.init)} centres, but k is {self.k}. Make them agree")
        return self


class SelectOptions(ClusteringOptions):
    """How to choose k."""

    k: Literal["auto"] = Field("auto", description="Accepted so that a fit's options can be sent unchanged.")

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not isinstance(self.init, str):
            raise ValueError("init cannot be centres here, since k varies")
        if self.history:
            raise ValueError("history belongs to a fit. Remove it")
        if not ALGORITHMS[self.algorithm].takes_k:
            raise ValueError(f"{self.algorithm} finds its own number of clusters. Fit it at /models")
        return self


Extra = Literal["rows", "names", "anomaly", "all_distances", "explanation"]


class PredictOptions(RowsOptions):
    model_id: Name = Field(description="A model's id, or an alias.")
    id_column: str | None = Field(None, description="The rows' ids. Unset: the column that the model had them in.")
    include: list[Extra] = Field(default_factory=list)
    contamination: Contamination | None = Field(None, description="Unset: the model's own.")
    format: Literal["json"] | FileFormat = "json"

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if "rows" in self.include and self.format in ("json", "npy"):
            raise ValueError(ROWS_NEED_A_FILE)
        for extra in self.include:
            if self.format == "npy" or (self.format != "json" and extra == "explanation"):
                raise ValueError(f"A {self.format} file has no place for {extra}. Use format json")
        return self


class DriftOptions(RowsOptions):
    """Rows to compare with a model's training rows."""


class ImageOptions(BaseModel):
    model_config = STRICT

    k: int = Field(8, ge=1, le=256, description="The number of colours.")
    effort: EffortName = "balanced"
    seed: Seed = 0


class ClusterName(BaseModel):
    model_config = ConfigDict(strict=True)  # other fields pass, so that a model's clusters can be edited and sent back

    id: int
    name: Name | None


class Renaming(BaseModel):
    model_config = STRICT

    name: Name | None = None
    clusters: list[ClusterName] | dict[str, Name | None] = Field(
        [], description='[{"id": 0, "name": "..."}], or {"0": "..."}.'
    )
