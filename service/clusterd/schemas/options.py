"""Every option of every route that takes rows. pydantic validates them and describes them to OpenAPI."""

import codecs
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from clusterd.core.algorithms.base import DENSITY, Algorithm
from clusterd.core.algorithms.kmeans.pipeline import EffortName
from clusterd.core.metrics.distances import Metric
from clusterd.core.selection.select import MAX_K as MAX_SWEEP_K
from clusterd.preprocess.encoding import Missing
from clusterd.preprocess.scaling import Scale
from clusterd.tables.rows import MAX_VALUE, DecimalMark
from clusterd.tables.writers import FileFormat

MAX_K = 16_384
MAX_SWEEP_VALUES = 200


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Input should not hold a NUL character")
    return text


Name = Annotated[str, Field(max_length=200), AfterValidator(_without_nul)]
Number = Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]
Names = Annotated[list[str], Field(min_length=1)]
Count = Annotated[int, Field(ge=1, le=2**40)]
Contamination = Annotated[float, Field(ge=1e-6, le=0.5)]
Weight = Annotated[float, Field(gt=0, le=1e12)]
STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


_CENTROIDS = {"kmeans", "lloyd"}
_SEARCHES = {"kmeans", "lloyd", "bisecting", "kmedoids"}
# The algorithms that each option applies to; any other applies to all.
APPLIES_TO: dict[str, set[str]] = {
    "k": _SEARCHES | {"spectral"},
    "effort": {"kmeans", "bisecting"},
    "tol": _CENTROIDS | {"bisecting"},
    "eps": {"dbscan"},
    "min_samples": {*DENSITY},
    "min_cluster_size": {"hdbscan"},
    **dict.fromkeys(["weights", "weight_column"], _SEARCHES | {"spectral", "dbscan"}),
    **dict.fromkeys(["n_init", "max_iter", "time_limit"], _SEARCHES),
    **dict.fromkeys(["init", "trim", "min_size", "max_size", "history"], _CENTROIDS),
}


def _text_encoding(name: str) -> str:
    try:
        b"a".decode(name, "ignore")
    except (LookupError, ValueError):
        raise ValueError("Input should be a text encoding, such as utf-8 or gb18030") from None
    return codecs.lookup(name).name.replace("-", "_").removesuffix("_sig")


def _one_character(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n\0':
        raise ValueError("Input should be one character, or tab")
    return delimiter


class FileOptions(BaseModel):
    """How to read a file, where the file alone does not settle it."""

    model_config = STRICT

    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = Field(
        None, description="Of a text file; else detected."
    )
    delimiter: Annotated[str, AfterValidator(_one_character)] | None = Field(
        None, description="One character, or `tab`."
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark, where 1,234 could be read both ways.")
    sheet: str | int | None = Field(
        None, description="A sheet's name, or its position from 0; else the one with the data."
    )


class DatasetOptions(FileOptions):
    name: Name | None = None


class RowsOptions(FileOptions):
    dataset_id: Name | None = Field(None, description="A stored dataset, in place of rows in the request.")


class ClusteringOptions(RowsOptions):
    """What a fit and a k-selection share."""

    algorithm: Algorithm = "kmeans"
    metric: Metric = Field(
        "euclidean", description="haversine is in km; manhattan is for kmedoids and the density methods."
    )
    effort: EffortName = Field("balanced", description="How hard k-means searches.")
    init: Literal["k-means++", "random"] | list[list[Number]] | list[Number] = Field(
        "k-means++", description="Or centres, in your units."
    )
    n_init: int | None = Field(
        None, ge=1, le=1000, description="Starts: 10 for lloyd (1 from given centres), else by effort."
    )
    max_iter: int = Field(300, ge=1, le=100_000)
    tol: float | None = Field(
        None, ge=0, description="Stop at this relative gain in inertia; 0 runs until no label changes."
    )
    seed: int = Field(0, ge=0, lt=2**63)
    time_limit: float | None = Field(None, gt=0, description="Seconds, after which the best result so far is returned.")
    scale: Literal["auto"] | Scale = Field("auto", description="auto: standard for a table, none for a matrix.")
    features: Names | None = Field(None, description="The columns to cluster; else chosen from the table.")
    id_column: str | None = None
    log_columns: list[str] = Field([], description="Replaced by sign(x) log(1 + |x|) before scaling.")
    feature_weights: dict[str, Weight] | list[Weight] = Field(
        {}, description="Each multiplies a feature's squared distance."
    )
    missing: Missing | None = Field(None, description="impute for a table, error for a matrix.")
    missing_values: list[str | Number] | None = Field(
        None, description="Markers of a missing cell; replaces their detection."
    )
    weights: list[Number] | None = Field(None, description="One a row; 3 counts as three copies.")
    weight_column: str | None = None
    truth: list[str | int | float | bool | None] | None = Field(
        None, description="Each row's known class; adds `evaluation`."
    )
    truth_column: str | None = None
    trim: float = Field(0, ge=0, le=0.5, description="The share of farthest rows that does not pull on the centres.")
    min_size: Count | None = Field(None, description="The fewest rows in a cluster.")
    max_size: Count | None = Field(None, description="The most rows in a cluster.")
    engine: Literal["auto", "local", "dask"] = Field(
        "auto", description="auto takes Dask, where it is set up, for a dataset too large for one worker."
    )
    name: Name | None = Field(None, description="A label for people.")

    def applies(self, option: str) -> bool:
        return self.algorithm in APPLIES_TO.get(option, {self.algorithm})

    @property
    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        fields = type(self).model_fields
        return sorted(name for name in self.model_fields_set if getattr(self, name) != fields[name].default)

    @model_validator(mode="after")
    def _check_applicable(self) -> Self:
        if vars(self).get("previous_model") and "algorithm" not in self.model_fields_set:
            return self  # checked when that model's algorithm is known
        for option in self.given:
            if not self.applies(option):
                raise ValueError(
                    f"{option} does not apply to {self.algorithm}, only to "
                    f"{', '.join(sorted(APPLIES_TO[option]))}. Remove it"
                )
        if self.metric == "manhattan" and self.algorithm not in ("kmedoids", *DENSITY):
            raise ValueError(f"metric manhattan does not apply to {self.algorithm}. Use kmedoids, dbscan or hdbscan")
        is_rescaled = self.scale not in ("auto", "none") or self.log_columns or self.feature_weights
        if self.metric == "haversine" and is_rescaled:
            raise ValueError("scale, log_columns and feature_weights do not apply to haversine, whose distances are km")
        if self.trim and (self.min_size or self.max_size):
            raise ValueError("trim does not apply together with min_size or max_size")
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for values, column in (("weights", "weight_column"), ("truth", "truth_column")):
            if getattr(self, values) is not None and getattr(self, column) is not None:
                raise ValueError(f"Give {values} or {column}, not both")
        if not isinstance(self.init, str) and len(set(map(np.shape, self.init))) != 1:
            raise ValueError("init must hold at least one centre, all of one length")
        return self

    def centres(self) -> np.typing.NDArray[np.float64] | None:
        return None if isinstance(self.init, str) else np.array(self.init, np.float64).reshape(len(self.init), -1)


class FitOptions(ClusteringOptions):
    k: Annotated[int, Field(ge=1, le=MAX_K)] | Literal["auto"] = Field(
        "auto", description="auto chooses as /k-selection does."
    )
    eps: float | None = Field(
        None,
        gt=0,
        le=MAX_VALUE,
        description="dbscan's radius; unset, the knee of the k-distances. It turns scale auto to none.",
    )
    min_samples: Count | None = Field(None, description="The rows near a core row, itself included.")
    min_cluster_size: Annotated[int, Field(ge=2, le=2**40)] | None = None
    contamination: Contamination = Field(
        0.01, description="The share of ordinary rows that /predict flags as anomalies."
    )
    history: bool = Field(default=False, description="Record the centres of each iteration.")
    previous_model: Name | None = Field(
        None, description="Take that model's other options, keep its cluster ids and names, and report the changes."
    )

    @model_validator(mode="after")
    def _check_centres(self) -> Self:
        if not isinstance(self.init, str) and (self.k not in ("auto", len(self.init)) or len(self.init) > MAX_K):
            raise ValueError(f"init has {len(self.init)} centres, but k is {self.k}. Make them agree")
        return self

    @property
    def fixed_k(self) -> int | None:
        if not isinstance(self.init, str):
            return len(self.init)
        return None if self.k == "auto" else self.k


class SelectOptions(ClusteringOptions):
    k: Literal["auto"] = Field("auto", description="Accepted so that a fit's options can be sent unchanged.")
    k_min: int = Field(2, ge=1, le=MAX_SWEEP_K)
    k_max: int | None = Field(
        None, ge=1, le=MAX_SWEEP_K, description="Unset: 10, extended up to 128 while the evidence points higher."
    )

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not isinstance(self.init, str):
            raise ValueError("init cannot be centres here, since k varies")
        if self.algorithm in DENSITY:
            raise ValueError(f"{self.algorithm} finds its own number of clusters. Fit it at /models")
        if self.k_max is not None and not 0 <= self.k_max - self.k_min < MAX_SWEEP_VALUES:
            raise ValueError(f"k_max must be at least k_min, and less than {MAX_SWEEP_VALUES} above it")
        return self


JobOptions = FitOptions | SelectOptions
Extra = Literal["names", "anomaly", "all_distances", "explanation"]


class PredictOptions(RowsOptions):
    model_id: Name = Field(description="A model's id, or an alias.")
    id_column: str | None = Field(None, description="The rows' ids. Unset: the column that the model had them in.")
    include: list[Extra] = Field(default_factory=list)
    contamination: Contamination | None = Field(None, description="Unset: the model's own.")
    format: Literal["json"] | FileFormat = "json"

    @model_validator(mode="after")
    def _check_format(self) -> Self:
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
    seed: int = Field(0, ge=0, lt=2**63)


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
