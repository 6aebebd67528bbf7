"""Chooses a table's features, and learns what each needs: its levels, its missing codes, its fill value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from service.core.arrays import Doubles, Floats
from service.core.run import Run
from service.errors import InvalidInputError, Notice, listed, notice, quoted
from service.tables.cells import holds_codes, is_prose, looks_numeric
from service.tables.encoding import Feature, read_levels, read_numbers, without_codes
from service.tables.missing_codes import find_codes
from service.tables.recipe import Recipe
from service.tables.roles import MOST_LEVELS, NEARLY_ALL, PROBE_ROWS, Kind, kind_of
from service.tables.rows import Table
from service.tables.scaling import quantiles

MOST_NAMED_LEVELS = 1000
MOSTLY_MISSING = 0.5
MEDIAN_ROWS = 20_000
# Stepping by this prime scatters over any number of rows, however periodic they are.
STRIDE = 2_654_435_761


class Ignored(TypedDict):
    """A column that is not a feature."""

    name: str
    reason: str


class Choice(NamedTuple):
    features: list[Feature]
    ignored: list[Ignored]
    identifier: str | None  # the first column that tells the rows apart
    notices: list[Notice]


def _named_kind(column: pl.Series, kind: Kind) -> Kind:
    """What a column is used as when the caller names it as a feature."""
    if kind == "empty":
        raise InvalidInputError(
            "unusable_feature", f"features names {quoted(column.name)}, which is empty.", "features"
        )
    if column.dtype != pl.String:
        return "number"
    if kind == "date":
        remedy = "Turn them into numbers, such as days since a start, or leave it out."
        raise InvalidInputError(
            "unusable_feature", f"features names {quoted(column.name)}, which holds dates. {remedy}", "features"
        )
    return "category" if holds_codes(column) or not looks_numeric(column) else "number"


def _reason(column: pl.Series, kind: Kind) -> str:
    if kind == "text":
        head = column.head(PROBE_ROWS)
        repeats = MOST_LEVELS < head.n_unique() <= len(head) / 4 and not is_prose(head).any()
        return f"over {MOST_LEVELS} levels" if repeats else "free text"
    varies = kind == "constant" and column.dtype == pl.String and len(read_levels(column.drop_nulls(), ())) > 1
    return "nearly constant" if varies else kind


def _as_codes(markers: Sequence[str]) -> list[float]:
    return pl.Series(markers, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_list()


def _code_notices(numbers: dict[str, Doubles], codes: dict[str, list[float]]) -> list[Notice]:
    notices = []
    for code in sorted({code for found in codes.values() for code in found}):
        counts = {name: np.count_nonzero(numbers[name] == code) for name in codes if code in codes[name]}
        where = listed([name for name, count in counts.items() if count])
        message = (
            f"Read {code:g} as missing in {sum(counts.values())} cell(s) of {where}: "
            "it repeats far outside the other values. Set missing_values to override."
        )
        notices.append(notice("missing_marker", message, "missing_values"))
    return notices


def _median(values: Doubles, weights: Floats) -> float:
    present = ~np.isnan(values)
    if len(weights):
        present &= weights > 0
        weights = weights[present]
    return float(quantiles(values[present], [0.5], weights)[0]) if present.any() else 0.0


def _number(name: str, cells: Doubles, codes: list[float], weights: Floats) -> tuple[Feature, str | None]:
    """The feature, and any reason to leave it out."""
    values = without_codes(cells, codes)
    gaps = np.count_nonzero(np.isnan(values))
    # The fill of a large column without gaps serves only later rows, and a sample's median is enough for that.
    some = slice(None) if gaps or len(values) <= MEDIAN_ROWS else np.arange(MEDIAN_ROWS) * STRIDE % len(values)
    feature = Feature(name, None, _median(values[some], weights[some] if len(weights) else weights), codes)
    if gaps > MOSTLY_MISSING * len(values):
        return feature, "mostly missing"
    return feature, "constant" if gaps and np.nanmin(values) == np.nanmax(values) else None


def _category(column: pl.Series, markers: Sequence[str]) -> tuple[Feature, str | None]:
    feature = Feature(column.name, read_levels(column, markers))
    if feature.width > MOST_NAMED_LEVELS:
        detail = f"Column {quoted(column.name)} has {feature.width} levels; the limit is {MOST_NAMED_LEVELS}."
        raise InvalidInputError("unusable_feature", f"{detail} Group them, or leave it out.", "features")
    return feature, "mostly missing" if column.null_count() > MOSTLY_MISSING * len(column) else None


def _used(frame: pl.DataFrame, kinds: dict[str, Kind], named: Sequence[str] | None) -> dict[str, Kind]:
    if named is not None:
        return {name: _named_kind(frame[name], kinds[name]) for name in named}
    if usable := {name: kind for name, kind in kinds.items() if kind in ("number", "category")}:
        return dict(usable)
    # Identical rows still make one cluster.
    return {name: "number" for name, kind in kinds.items() if kind == "constant" and frame[name].dtype != pl.String}


def choose_features(table: Table, recipe: Recipe, weights: Floats, run: Run) -> Choice:
    """The recipe's features are used whatever they hold. Its markers, even none, replace the search for codes."""
    frame, named, markers, run = table.frame, recipe.features, recipe.markers, run.for_rows(len(table))
    reasons = dict(recipe.roles)
    others = [column for column in frame if column.name not in reasons]
    first = frame.columns[0]
    judged = run.map(lambda column: kind_of(column, is_first=column.name == first), others)
    kinds = {column.name: kind for column, kind in zip(others, judged, strict=True)}
    used = _used(frame, kinds, named)
    for name in kinds.keys() - used.keys():
        reasons[name] = "not in features" if named else _reason(frame[name], kinds[name])

    names = [name for name, kind in used.items() if kind == "number"]
    cells = run.map(lambda name: read_numbers(frame[name], markers, table.decimal), names)
    numbers = dict(zip(names, cells, strict=True))
    finds_codes = recipe.missing_values is None
    codes = find_codes(numbers, run) if finds_codes else dict.fromkeys(numbers, _as_codes(markers))

    def learn(name: str) -> tuple[Feature, str | None]:
        if name in numbers:
            return _number(name, numbers[name], codes.get(name, []), weights)
        return _category(frame[name], markers)

    learned = run.map(learn, list(used))
    reasons |= {feature.name: flaw for feature, flaw in learned if flaw and named is None}
    features = [feature for feature, _ in learned if feature.name not in reasons]
    ignored = [Ignored(name=name, reason=reasons[name]) for name in frame.columns if name in reasons]
    if not features:
        found = ", ".join(f"{quoted(column['name'])} ({column['reason']})" for column in ignored[:4])
        detail = f"No column can be clustered: {found}. Send numbers or categories, or name the features."
        raise InvalidInputError("no_features", detail, "features")
    identifiers = (name for name, kind in kinds.items() if kind == "identifier" and name not in used)
    identifier = next((name for name in identifiers if frame[name].n_unique() >= NEARLY_ALL * len(table)), None)
    return Choice(features, ignored, identifier, _code_notices(numbers, codes) if finds_codes else [])
