"""The caller's wishes for preparing rows, and the defaults that the rows then settle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from clusterd.core.metrics.distances import SPHERICAL, Metric
from clusterd.errors import InvalidInputError, quoted
from clusterd.preprocess.encoding import Missing
from clusterd.preprocess.geometry import coordinate_columns
from clusterd.preprocess.scaling import Scale
from clusterd.tables.names import find_column
from clusterd.tables.rows import DecimalMark, name_key

ROLES = {"id_column": "identifier", "weight_column": "weights", "truth_column": "truth"}


@dataclass(frozen=True)
class PreprocessOptions:
    """The caller's wishes. None leaves a choice to the data."""

    scale: Scale | Literal["auto"] = "auto"
    metric: Metric = "euclidean"
    eps: float | None = None  # a distance in the caller's units, which scaling would change
    features: Sequence[str] | None = None
    id_column: str | None = None
    weight_column: str | None = None
    truth_column: str | None = None
    log_columns: Sequence[str] = ()
    feature_weights: Mapping[str, float] | Sequence[float] = field(default_factory=dict)
    missing: Missing | None = None
    missing_values: Sequence[str | float] | None = None
    decimal: DecimalMark | None = None
    weights: Sequence[float] | None = None
    truth: Sequence[str | float | bool | None] | None = None

    def resolved(self, columns: Sequence[str]) -> "PreprocessOptions":
        """With columns named as the rows name them; an error if one is absent or has two roles."""
        single = {
            option: find_column(name, columns, option)
            for option in ROLES
            if (name := getattr(self, option)) is not None
        }
        features = self.features and list(
            dict.fromkeys(find_column(name, columns, "features") for name in self.features)
        )
        for option, name in single.items():
            if name in (features or ()):
                raise InvalidInputError(
                    "invalid_option", f"{quoted(name)} is the {option}, so it cannot be in features too.", "features"
                )
        weighed = self.feature_weights
        if isinstance(weighed, Mapping):
            weighed = {find_column(name, columns, "feature_weights"): weight for name, weight in weighed.items()}
        logs = [find_column(name, columns, "log_columns") for name in self.log_columns]
        return replace(self, features=features, log_columns=logs, feature_weights=weighed, **single)  # type: ignore[arg-type]

    @property
    def roles(self) -> dict[str, str]:
        """The columns that have another job than being a feature, each with that job."""
        return {name: role for option, role in ROLES.items() if (name := getattr(self, option))}

    @property
    def markers(self) -> list[str]:
        spelled = (
            f"{marker:.15g}" if isinstance(marker, float) else str(marker) for marker in self.missing_values or ()
        )
        return list(map(name_key, spelled))

    def scale_for(self, *, named: bool) -> Scale:
        if self.scale != "auto":
            return self.scale
        return "standard" if named and self.metric not in SPHERICAL and self.eps is None else "none"

    def missing_for(self, *, named: bool) -> Missing:
        if self.missing:
            return self.missing
        if not (named or self.missing_values):
            return "error"
        return "drop" if self.metric == "haversine" else "impute"  # a median place is nowhere

    def for_columns(self, columns: Sequence[str], *, named: bool) -> "PreprocessOptions":
        """Resolved, and with what need not be left to the cells: all of a matrix is features, and none is a code."""
        recipe = self.resolved(columns)
        roles = recipe.roles
        features = recipe.features or [name for name in columns if name not in roles]
        if recipe.metric == "haversine":
            recipe = replace(recipe, features=coordinate_columns(features, by_name=named and not recipe.features))
        if named:
            return recipe
        return replace(recipe, features=recipe.features or features, missing_values=recipe.missing_values or [])
