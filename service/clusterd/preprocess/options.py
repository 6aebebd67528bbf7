"""The caller's wishes for preparing rows, and the defaults that the rows then settle."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from clusterd.core.metrics.distances import SPHERICAL
from clusterd.core.options import DistanceOptions, Number
from clusterd.errors import InvalidInputError, quoted
from clusterd.preprocess.encoding import Missing
from clusterd.preprocess.geometry import coordinate_columns
from clusterd.preprocess.scaling import Scale
from clusterd.tables.names import find_column
from clusterd.tables.readers.options import FileOptions
from clusterd.tables.rows import name_key

ROLES = {"id_column": "identifier", "weight_column": "weights", "truth_column": "truth"}


Skew = Literal["auto", "none"]
Weight = Annotated[float, Field(gt=0, le=1e12)]


class PreprocessOptions(DistanceOptions, FileOptions):
    """How to make a matrix of the rows. A request inherits these. None leaves a choice to the rows."""

    scale: Literal["auto"] | Scale = Field("auto", description="auto: standard for a table, none for a matrix.")
    features: Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description="The columns to cluster; else chosen from the table."
    )
    exclude: list[str] = Field([], description="Columns that are not features. The profile still describes them.")
    id_column: str | None = None
    log_columns: list[str] = Field([], description="Replaced by sign(x) log(1 + |x|) before scaling.")
    skew: Skew = Field(
        "auto",
        description="auto compresses the heavy tails and stray values of a table's number columns; none leaves them.",
    )
    skew_columns: list[str] | None = Field(
        None, description="The columns whose logarithm skew takes; else chosen from their values."
    )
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

    @model_validator(mode="after")
    def _check_skew(self) -> Self:
        if self.skew == "none" and self.skew_columns:
            raise ValueError("skew_columns does not apply with skew none. Remove one of them")
        return self

    def resolved(self, columns: Sequence[str]) -> Self:
        """Returns the options with columns named as the rows name them. Refuses one that is absent or has two roles."""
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
        exclude = list(dict.fromkeys(find_column(name, columns, "exclude") for name in self.exclude))
        if both := [name for name in exclude if name in (features or ())]:
            detail = f"{quoted(both[0])} is in both features and exclude. Take it out of one."
            raise InvalidInputError("invalid_option", detail, "exclude")

        weighed = self.feature_weights
        if isinstance(weighed, Mapping):
            weighed = {find_column(name, columns, "feature_weights"): weight for name, weight in weighed.items()}
        logs = [find_column(name, columns, "log_columns") for name in self.log_columns]
        skewed = self.skew_columns and [find_column(name, columns, "skew_columns") for name in self.skew_columns]
        lists = {"features": features, "exclude": exclude, "log_columns": logs, "skew_columns": skewed}
        return self.model_copy(update={"feature_weights": weighed, **lists, **single})

    @property
    def roles(self) -> dict[str, str]:
        """The columns that have another job than being a feature, each with that job."""
        single = {name: role for option, role in ROLES.items() if (name := getattr(self, option))}
        return dict.fromkeys(self.exclude, "excluded") | single

    @property
    def markers(self) -> list[str]:
        spelled = (
            f"{marker:.15g}" if isinstance(marker, float) else str(marker) for marker in self.missing_values or ()
        )
        return list(map(name_key, spelled))

    def skew_for(self, *, named: bool) -> Skew:
        """Returns what is done to heavy tails: nothing in a matrix, or where distances are in the caller's units."""
        return self.skew if named and self.scale_for(named=named) != "none" else "none"

    def scale_for(self, *, named: bool) -> Scale:
        """Returns how the columns of a table, or else of a matrix, are scaled."""
        if self.scale != "auto":
            return self.scale
        return "standard" if named and self.metric not in SPHERICAL and self.eps is None else "none"

    def missing_for(self, *, named: bool) -> Missing:
        """Returns what is done to the missing cells of a table, or else of a matrix."""
        if self.missing:
            return self.missing
        if not (named or self.missing_values):
            return "error"
        return "drop" if self.metric == "haversine" else "impute"  # a median place is nowhere

    def skips_missing(self, *, named: bool) -> bool:
        """Whether a row is judged by the cells that it has. A direction or a place needs all of them."""
        return named and self.metric not in SPHERICAL

    def for_columns(self, columns: Sequence[str], *, named: bool) -> Self:
        """Returns the options resolved for these columns. All of a matrix is features, and none of it is a code."""
        options = self.resolved(columns)
        roles = options.roles
        features = options.features or [name for name in columns if name not in roles]
        if options.metric == "haversine":
            options = options.model_copy(
                update={"features": coordinate_columns(features, by_name=named and not options.features)}
            )
        if named:
            return options
        return options.model_copy(
            update={"features": options.features or features, "missing_values": options.missing_values or []}
        )
