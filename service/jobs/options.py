"""Every option of every route that takes rows. pydantic validates them and describes them to OpenAPI."""

import codecs
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
import pydantic_core
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from service.core.kmeans import EffortName
from service.core.metrics import Metric
from service.core.selection.select import MAX_K as MAX_SWEEP_K
from service.core.spec import DENSITY, Algorithm
from service.errors import InvalidInputError, quoted
from service.tables.encoding import Missing
from service.tables.output import FileFormat
from service.tables.rows import MAX_VALUE, DecimalMark
from service.tables.scaling import Scale

MAX_K = 16_384
MAX_SWEEP_VALUES = 200

Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Number = Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]
Names = Annotated[list[str], Field(min_length=1)]
Count = Annotated[int, Field(ge=1, le=2**40)]
Contamination = Annotated[float, Field(ge=1e-6, le=0.5)]
Weight = Annotated[float, Field(gt=0, le=1e12)]
STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

# What other tools call our options.
SYNONYMS = {
    "k": "n_clusters num_clusters clusters centers",
    "seed": "random_state",
    "weights": "sample_weight",
    "data": "X rows points",
    "algorithm": "method",
    "metric": "distance",
    "scale": "standardize normalize",
    "truth": "y labels",
    "delimiter": "sep separator",
    "model_id": "model",
    "dataset_id": "dataset",
    "k_min": "min_k",
    "k_max": "max_k",
}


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

    @model_validator(mode="after")
    def _check_applicable(self) -> Self:
        for option in sorted(self.model_fields_set):
            if not self.applies(option) and getattr(self, option) not in (None, "auto"):
                raise ValueError(
                    f"{option} does not apply to {self.algorithm}, only to "
                    f"{', '.join(sorted(APPLIES_TO[option]))}. Remove it"
                )
        if self.metric == "manhattan" and self.algorithm not in ("kmedoids", *DENSITY):
            raise ValueError(f"metric manhattan does not apply to {self.algorithm}. Use kmedoids, dbscan or hdbscan")
        if self.metric == "haversine" and (
            self.scale not in ("auto", "none") or self.log_columns or self.feature_weights
        ):
            raise ValueError("scale, log_columns and feature_weights do not apply to haversine, whose distances are km")
        if self.trim and (self.min_size or self.max_size):
            raise ValueError("trim does not apply together with min_size or max_size")
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for values, column in (("weights", "weight_column"), ("truth", "truth_column")):
            if getattr(self, values) is not None and getattr(self, column) is not None:
                raise ValueError(f"Give {values} or {column}, not both")
        if (
            not isinstance(self.init, str)
            and len({len(row) if isinstance(row, list) else -1 for row in self.init}) != 1
        ):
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
        None, description="Keep that model's cluster ids and names, and report the changes."
    )

    @model_validator(mode="after")
    def _check_centres(self) -> Self:
        if not isinstance(self.init, str) and (self.k not in ("auto", len(self.init)) or len(self.init) > MAX_K):
            raise ValueError(f"init has {len(self.init)} centres, but k is {self.k}. Make them agree")
        return self

    @property
    def fixed_k(self) -> int | None:
        return self.k if self.k != "auto" else None if isinstance(self.init, str) else len(self.init)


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


Extra = Literal["names", "anomaly", "all_distances", "explanation"]


class PredictOptions(RowsOptions):
    model_id: Name = Field(description="A model's id, or an alias.")
    include: list[Extra] = Field(default_factory=list)
    contamination: Contamination | None = Field(None, description="Unset: the model's own.")
    format: Literal["json"] | FileFormat = "json"

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.format != "json" and (
            unfit := {"explanation", *(self.include if self.format == "npy" else ())} & {*self.include}
        ):
            raise ValueError(f"A {self.format} file has no place for {min(unfit)}. Use format json")
        return self


class DriftOptions(RowsOptions):
    """Rows to compare with a model's training rows."""


class ImageOptions(BaseModel):
    model_config = STRICT

    k: int = Field(8, ge=1, le=256, description="The number of colours.")
    effort: EffortName = "balanced"
    seed: int = Field(0, ge=0, lt=2**63)


Options = TypeVar("Options", bound=BaseModel)


def _unknown(name: str, model: type[BaseModel]) -> InvalidInputError:
    known = [*model.model_fields, *(["data", "columns", "index"] if issubclass(model, FileOptions) else [])]
    meant = [option for option, others in SYNONYMS.items() if name in others.split()]
    close = [option for option in [*meant, *get_close_matches(name.lower()[:50], known, 1)] if option in known]
    hint = f"Did you mean {close[0]}?" if close else "/docs lists this route's options."
    return InvalidInputError("unknown_option", f"Unknown option {quoted(name)}. {hint}")


def validated(model: type[Options], values: object) -> Options:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False, include_context=False)
    if unknown := [
        problem for problem in problems if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1
    ]:
        raise _unknown(str(unknown[0]["loc"][0]), model)
    # Of a union's alternatives, the one that got furthest says most.
    same_option = [problem for problem in problems if problem["loc"][:1] == problems[0]["loc"][:1]]
    depth = max(len(problem["loc"]) for problem in same_option)
    deepest = [problem for problem in same_option if len(problem["loc"]) == depth]
    location = deepest[0]["loc"]
    where = "".join([*map(str, location[:1]), *(f"[{part}]" for part in location[1:] if isinstance(part, int))])
    wanted = dict.fromkeys(
        problem["msg"].removeprefix("Value error, ").removeprefix("Input ") for problem in deepest[:3]
    )
    raise InvalidInputError("invalid_option", f"{where}{': ' * bool(where)}{', or '.join(wanted)[:300]}.")


@cache
def _adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    annotation: Any = model.model_fields[name].annotation
    return TypeAdapter(annotation, config=ConfigDict(strict=True))


def _json_or_text(text: str) -> object:
    try:
        return pydantic_core.from_json(text)
    except ValueError:
        return text


def from_text(model: type[BaseModel], name: str, texts: list[str]) -> object:
    """A value from a query or a form: the first reading of the text that the option's type accepts.

    A list is JSON, or the option repeated, or values with commas between them.
    """
    if name not in model.model_fields:
        return texts[0]
    parts = texts if len(texts) > 1 else [part.strip() for part in texts[0].split(",") if part.strip()]
    single = [texts[0], _json_or_text(texts[0])] if len(texts) == 1 else []
    readings = [*single, parts, [_json_or_text(part) for part in parts]]
    for reading in readings:
        try:
            _adapter(model, name).validate_python(reading)
        except ValidationError:
            continue
        return reading
    return single[-1] if single else texts
