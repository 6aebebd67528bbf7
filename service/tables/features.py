"""Chooses a table's features, and learns what each needs: its levels, its missing codes, its fill value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from service.core.arrays import Doubles, Floats
from service.errors import InvalidInputError, Notice, listed, notice, quoted
from service.tables.cells import holds_codes, looks_numeric
from service.tables.encoding import Feature, read_levels, read_numbers, without_codes
from service.tables.missing_codes import find_codes
from service.tables.roles import Kind, kind_of
from service.tables.rows import DecimalMark, Table
from service.tables.scaling import quantiles

MOST_NAMED_LEVELS = 1000
MOSTLY_MISSING = 0.5
MEDIAN_ROWS = 50_000
REASONS = {"text": "free text"}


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
    if kind == "empty" or (kind == "date" and column.dtype == pl.String):
        problem = (
            "is empty"
            if kind == "empty"
            else "holds dates. Turn them into numbers, such as days since a start, or leave it out"
        )
        raise InvalidInputError("unusable_feature", f"features names {quoted(column.name)}, which {problem}.")
    return "category" if column.dtype == pl.String and (holds_codes(column) or not looks_numeric(column)) else "number"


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
        notices.append(notice("missing_marker", message))
    return notices


def _median(values: Doubles, weights: Floats) -> float:
    """Of a large column, that of an even sample."""
    some = np.linspace(0, len(values) - 1, min(len(values), MEDIAN_ROWS)).astype(np.intp)
    values = values[some]
    weights = weights[some] if len(weights) else weights
    present = ~np.isnan(values) & (weights > 0 if len(weights) else True)
    return (
        float(quantiles(values[present], [0.5], weights[present] if len(weights) else weights)[0])
        if present.any()
        else 0.0
    )


def choose_features(
    table: Table,
    named: Sequence[str] | None,
    roles: dict[str, str],
    markers: Sequence[str] | None,
    weights: Floats,
    decimal: DecimalMark | None,
) -> Choice:
    """`named` columns are used whatever they hold; `roles` gives the reason for each that has another job.

    `markers`, even if empty, replace the search for missing codes.
    """
    frame = table.frame
    kinds = {
        column.name: kind_of(column, is_first=not at) for at, column in enumerate(frame) if column.name not in roles
    }
    identifiers = (name for name, kind in kinds.items() if kind == "identifier" and name not in (named or ()))
    identifier = next((name for name in identifiers if frame[name].n_unique() >= 0.99 * len(table)), None)
    if named is not None:
        used = {name: _named_kind(frame[name], kinds[name]) for name in named}
    else:
        used = {name: kind for name, kind in kinds.items() if kind in ("number", "category")}
        # Identical rows still make one cluster.
        used = used or {
            name: "number" for name, kind in kinds.items() if kind == "constant" and frame[name].dtype != pl.String
        }
    reasons = roles | {
        name: "not in features" if named else REASONS.get(kind, kind)
        for name, kind in kinds.items()
        if name not in used
    }

    numbers = {
        name: read_numbers(frame[name], markers or (), decimal) for name, kind in used.items() if kind == "number"
    }
    codes = find_codes(numbers) if markers is None else dict.fromkeys(numbers, _as_codes(markers))
    features = []
    for name in used:
        if name in numbers:
            values = without_codes(numbers[name], codes.get(name, []))
            feature = Feature(name, None, _median(values, weights), codes.get(name, []))
            gaps = np.count_nonzero(np.isnan(values))
            if named is None and (
                gaps > MOSTLY_MISSING * len(table) or (gaps and np.nanmin(values) == np.nanmax(values))
            ):
                reasons[name] = "mostly missing" if gaps > MOSTLY_MISSING * len(table) else "constant"
        else:
            feature = Feature(name, read_levels(frame[name], markers or ()))
            if feature.width > MOST_NAMED_LEVELS:
                raise InvalidInputError(
                    "unusable_feature",
                    f"Column {quoted(name)} has {feature.width} levels; the limit is {MOST_NAMED_LEVELS}. "
                    "Group them, or leave it out.",
                )
            if named is None and frame[name].null_count() > MOSTLY_MISSING * len(table):
                reasons[name] = "mostly missing"
        if name not in reasons:
            features.append(feature)

    ignored = [Ignored(name=name, reason=reasons[name]) for name in frame.columns if name in reasons]
    if not features:
        found = ", ".join(f"{quoted(column['name'])} ({column['reason']})" for column in ignored[:4])
        raise InvalidInputError(
            "no_features", f"No column can be clustered: {found}. Send numbers or categories, or name the features."
        )
    return Choice(features, ignored, identifier, _code_notices(numbers, codes) if markers is None else [])
