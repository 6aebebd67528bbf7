"""Learns a preparation from training rows, and applies it to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from service.core.arrays import Doubles, Floats, Indices, Points
from service.core.metrics import SPHERICAL, Metric
from service.core.run import Run
from service.errors import InvalidInputError, Notice, notice, quoted
from service.tables.encoding import Encoded, Feature, Missing, encode, read_numbers
from service.tables.features import Choice, Ignored, choose_features
from service.tables.geometry import coordinate_columns
from service.tables.output import row_ids
from service.tables.preparation import Preparation
from service.tables.roles import find_column
from service.tables.rows import DecimalMark, Rows, Table, as_columns, as_table, column_names, name_key, place
from service.tables.scaling import Moments, Scale, Scaling, column_moments, fit_scaling

# Unscaled, a column with this share of the variance decides the clusters alone.
DOMINANT_SHARE = 0.95
PROBE_CELLS = 40_000


@dataclass(frozen=True)
class Recipe:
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

    def resolved(self, columns: Sequence[str]) -> "Recipe":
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
                    "invalid_option", f"{quoted(name)} is the {option}, so it cannot be in features too."
                )
        weighed = self.feature_weights
        if isinstance(weighed, Mapping):
            weighed = {find_column(name, columns, "feature_weights"): weight for name, weight in weighed.items()}
        logs = [find_column(name, columns, "log_columns") for name in self.log_columns]
        return replace(self, features=features, log_columns=logs, feature_weights=weighed, **single)  # type: ignore[arg-type]


ROLES = {"id_column": "identifier", "weight_column": "weights", "truth_column": "truth"}


class Training(NamedTuple):
    preparation: Preparation
    scale: Scale
    points: Points
    kept: Indices | None  # the rows that `points` holds, if some were dropped
    ids: pl.Series | None  # of all rows
    truth: pl.Series | None  # of the kept rows
    ignored: list[Ignored]
    notices: list[Notice]

    def positions(self, among_points: Indices) -> Indices:
        """Where some rows of `points` stand among all rows."""
        return among_points if self.kept is None else self.kept[among_points]

    def ids_at(self, positions: Indices) -> list[str | int | float | None]:
        """For want of ids, the positions themselves."""
        ids: list[str | int | float | None] = positions.tolist() if self.ids is None else self.ids[positions].to_list()
        return ids

    @property
    def measured(self) -> list[int] | None:
        """A table's columns that are neither categories nor flags, if it has those and at least two others."""
        preparation, rows = self.preparation, self.points.rows
        numbers = [
            span.start
            for feature, span in zip(preparation.features, preparation.spans, strict=True)
            if not feature.levels
        ]
        columns = [column for column in numbers if not _is_flag(rows[:, column])] if preparation.named else numbers
        return columns if 2 <= len(columns) < self.points.d and preparation.metric != "haversine" else None


def _is_flag(values: Floats) -> bool:
    return len(np.unique(values[:64])) <= 2 and len(np.unique(values)) <= 2


def check_weights(weights: Doubles, name: str) -> None:
    if not (weights >= 0).all():
        row = int(np.argmin(weights >= 0))
        problem = "Missing weight" if np.isnan(weights[row]) else "Negative weight"
        raise InvalidInputError(
            "invalid_weights", f"{problem} at {place(row, name)}. Give each row a weight of 0 or more."
        )
    if not weights.any():
        raise InvalidInputError("invalid_weights", "The weights sum to zero. Give at least one row a positive weight.")


def _weights(rows: Rows, recipe: Recipe) -> Doubles:
    if recipe.weight_column:
        weights = read_numbers(as_table(rows).frame[recipe.weight_column], (), recipe.decimal)
    elif recipe.weights is not None:
        weights = np.array(recipe.weights, np.float64)
    else:
        return np.empty(0)
    check_weights(weights, recipe.weight_column or "weights")
    return weights


def _feature_weights(features: Sequence[Feature], recipe: Recipe) -> Doubles:
    """A weight multiplies a feature's part of the squared distance."""
    names = [feature.name for feature in features]
    asked = recipe.feature_weights
    if not isinstance(asked, Mapping):
        if len(asked) != len(names):
            raise InvalidInputError(
                "invalid_option",
                f"feature_weights has {len(asked)} values for {len(names)} features. "
                "Give one each, or give them by name.",
            )
        asked = dict(zip(names, asked, strict=True))
    if unused := [name for name in asked if name not in names]:
        raise InvalidInputError(
            "invalid_option", f"feature_weights names {quoted(unused[0])}, which is not a feature. Add it to features."
        )
    return np.repeat(np.sqrt([asked.get(name, 1.0) for name in names]), [feature.width for feature in features])


def _logged(features: Sequence[Feature], recipe: Recipe) -> np.typing.NDArray[np.bool_]:
    numbers = {feature.name for feature in features if not feature.levels}
    if unusable := [name for name in recipe.log_columns if name not in numbers]:
        raise InvalidInputError(
            "invalid_option", f"log_columns names {quoted(unusable[0])}, which is not a number feature."
        )
    return np.repeat(
        [feature.name in recipe.log_columns for feature in features], [feature.width for feature in features]
    )


def _balance(preparation: Preparation, points: Points, moments: Moments, scale: Scale) -> None:
    """Sets the factors of categories and two-valued columns, which standardising would blow up where rare.

    A category gets the variance of one standardised number, but no two of its levels are ever more than 2 apart.
    """
    _, offsets, factors = preparation.scaling
    by_spread = scale in ("standard", "robust")
    for feature, span in zip(preparation.features, preparation.spans, strict=True):
        low, high = moments.low[span.start], moments.high[span.start]
        if feature.levels:
            variance = float((moments.deviation[span] ** 2).sum())
            offsets[span] = 0
            factors[span] = (max(variance, 0.5) if by_spread else 2) ** -0.5
        elif by_spread and low < high and _is_flag(points.rows[:, span.start]):
            factors[span] = 2 / (high - low)


def _dominance(preparation: Preparation, points: Points) -> list[Notice]:
    probe = points.rows[:: points.n // max(100, PROBE_CELLS // points.d) + 1].astype(np.float64)
    probe -= probe.mean(axis=0)
    variances = np.square(probe / (np.abs(probe).max() or 1)).sum(axis=0)
    shares = preparation.by_feature(variances[None])[0] / (variances.sum() or 1)
    if np.count_nonzero(shares) < 2 or shares.max() < DOMINANT_SHARE:
        return []
    name = quoted(preparation.names[int(shares.argmax())])
    message = (
        f"Column {name} makes up {shares.max():.1%} of the distance between rows, so the others hardly count. "
        "If they should, set scale to standard."
    )
    return [notice("dominant_column", message)]


def _encode(
    rows: Rows, recipe: Recipe, weights: Floats, missing: Missing, run: Run
) -> tuple[Choice, Encoded, list[str]]:
    named, names = isinstance(rows, Table), column_names(rows)
    roles = {name: reason for option, reason in ROLES.items() if (name := getattr(recipe, option))}
    if not isinstance(rows, Table) and not (roles or recipe.features or recipe.missing_values or missing != "error"):
        return Choice([Feature(name) for name in names], [], None, []), Encoded(as_columns(rows), None, []), []
    table, asked = as_table(rows), recipe.missing_values
    markers = [name_key(f"{marker:.15g}" if isinstance(marker, float) else str(marker)) for marker in asked or ()]
    features = recipe.features or (None if named else [name for name in names if name not in roles])
    choice = choose_features(
        table, features, roles, None if named and asked is None else markers, weights, recipe.decimal
    )
    encoded = encode(table, choice.features, markers, missing, recipe.decimal, run)
    return choice, encoded._replace(notices=[*table.notices, *choice.notices, *encoded.notices]), markers


def prepare_training(
    rows: Rows, recipe: Recipe, run: Run, moments_of: Callable[[Preparation], Moments] | None = None
) -> Training:
    """With `moments_of`, the rows are a sample, and that function measures the whole."""
    named = isinstance(rows, Table)
    recipe = recipe.resolved(column_names(rows))
    recipe = replace(recipe, decimal=recipe.decimal or (rows.decimal if isinstance(rows, Table) else None))
    is_geometry = not named or recipe.metric in SPHERICAL or recipe.eps is not None
    scale = recipe.scale if recipe.scale != "auto" else "none" if is_geometry else "standard"
    missing = recipe.missing or ("impute" if named or recipe.missing_values else "error")
    if recipe.metric == "haversine":
        others = [name for name in column_names(rows) if name not in (getattr(recipe, option) for option in ROLES)]
        recipe = replace(
            recipe,
            features=coordinate_columns(recipe.features, False)
            if recipe.features
            else coordinate_columns(others, named),
        )
        missing = "drop" if missing == "impute" and not recipe.missing else missing  # a median place is nowhere
    weights = _weights(rows, recipe)
    choice, (matrix, kept, notices), markers = _encode(rows, recipe, weights, missing, run)
    truth = as_table(rows).frame[recipe.truth_column] if recipe.truth_column else None
    if recipe.truth is not None:
        truth = pl.Series(recipe.truth, strict=False)
    if kept is not None:
        weights = weights[kept] if len(weights) else weights
        truth = truth if truth is None else truth[kept]
        if not len(kept) or (len(weights) and not weights.any()):
            raise InvalidInputError(
                "no_rows", "Every row has a missing cell, so dropping them leaves none. Set missing to impute."
            )

    if recipe.metric == "haversine" and any(feature.levels for feature in choice.features):
        raise InvalidInputError("invalid_coordinate", "Latitude and longitude must be numbers, in decimal degrees.")
    id_column = recipe.id_column or choice.identifier
    logged = _logged(choice.features, recipe)
    identity = Scaling.identity(len(logged))._replace(logged=logged)
    preparation = Preparation(
        choice.features,
        identity,
        named,
        len(column_names(rows)),
        matrix.dtype.name,
        missing,
        markers,
        recipe.decimal,
        id_column,
        recipe.metric,
    )
    if scale != "none" or any(feature.levels for feature in choice.features):
        active = Points.of(matrix, weights).positive()
        moments = moments_of(preparation) if moments_of else column_moments(active, logged, run)
        preparation = replace(preparation, scaling=fit_scaling(active, moments, scale, logged))
        if named:
            _balance(preparation, active, moments, scale)
    preparation.scaling.factors[:] *= _feature_weights(choice.features, recipe)
    is_ours = named or not np.may_share_memory(matrix, rows)
    points = Points.of(preparation.transform(matrix, run, kept, in_place=is_ours), weights)
    if scale == "none" and not recipe.feature_weights and recipe.metric not in SPHERICAL:
        notices += _dominance(preparation, points)
    ids = row_ids(as_table(rows).frame[id_column]) if id_column else None
    return Training(preparation, scale, points, kept, ids, truth, choice.ignored, notices)
