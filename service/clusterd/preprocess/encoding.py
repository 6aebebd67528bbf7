"""A table's features as a matrix of plain numbers: gaps filled, and a 0/1 column for each level of a category."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import MAX_VALUE, Doubles, Floats, Indices, Mask
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.tables.cells import is_number, to_numbers, without
from clusterd.tables.column_types import MISSING_LEVEL, as_text, count_levels, distinct_cells, level_keys
from clusterd.tables.flags import FLAGS, flags_among, text_as_numbers
from clusterd.tables.rows import Decimal, Table, bad_number, name_key, place

Missing = Literal["impute", "drop", "error"]


@dataclass(frozen=True)
class Feature:
    """A number, or with `levels` a category."""

    name: str
    levels: list[str] | None = None  # as people spelled them, commonest first
    fill: float = 0.0  # stands in for a missing number
    codes: list[float] = field(default_factory=list)  # numbers that mean "missing"
    header: str | None = None  # the name as the training file spelled it, with its own spacing

    @property
    def width(self) -> int:
        return len(self.levels) if self.levels else 1

    @property
    def column_levels(self) -> Sequence[str | None]:
        """What each of its encoded columns stands for; None is the number itself."""
        return self.levels if self.levels else (None,)

    @property
    def could_be_flag(self) -> bool:
        """Whether a number feature takes yes and no for 1 and 0. The median of a flag lies between them."""
        return 0 <= self.fill <= 1


def spans_of(features: Sequence[Feature]) -> list[slice]:
    """Each feature's columns in the encoded matrix."""
    return [slice(*ends) for ends in pairwise(accumulate((feature.width for feature in features), initial=0))]


class Cells(NamedTuple):
    """One feature's values: numbers, or positions among its levels, -1 for an unseen one."""

    values: Doubles | Indices
    missing: Mask


def read_numbers(column: pl.Series, markers: Sequence[str], decimal: Decimal, *, fitting: bool = False) -> Doubles:
    """NaN where a cell is missing."""
    if column.dtype == pl.String:
        column = text_as_numbers(without(column, markers), decimal, fitting=fitting)
    values: Doubles = column.cast(pl.Float64).to_numpy()
    if not np.vdot(values, values) < MAX_VALUE**2 and (too_large := np.abs(values) > MAX_VALUE).any():
        row = int(too_large.argmax())
        raise bad_number(values[row], place(row, column.name))
    return values


def without_codes(values: Doubles, codes: Sequence[float]) -> Doubles:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _flags_of(keys: Sequence[str]) -> dict[str, int]:
    return flags_among([key for key in keys if key != MISSING_LEVEL])


def read_levels(column: pl.Series, markers: Sequence[str]) -> dict[str, int]:
    """Counts each level under its commonest spelling, by falling count. A missing cell is a level too."""
    counted = count_levels(column, markers).select(pl.col("key").fill_null(MISSING_LEVEL), "level", "count")
    flags = _flags_of(counted["key"].to_list())
    spellings: dict[str | int, str] = {MISSING_LEVEL: MISSING_LEVEL}
    counts: Counter[str] = Counter()
    for key, level, count in counted.rows():
        counts[spellings.setdefault(flags.get(key, key), level)] += count
    return dict(counts.most_common())


def level_positions(levels: Sequence[str]) -> dict[str, int]:
    """Maps each key that a cell may have to its level's position. A flag has a key for each of its spellings."""
    own = {name_key(level): at for at, level in enumerate(levels)}
    commonest = {value: own[key] for key, value in reversed(_flags_of(list(own)).items())}
    return {key: commonest[value] for key, value in FLAGS.items() if value in commonest} | own


def positions_as_numbers(levels: Sequence[str], decimal: Decimal) -> dict[str, int]:
    """Levels such as 007 and 10%, under the keys that they have in a file that holds them as numbers."""
    positions: dict[str, int] = {}
    spelled = pl.Series(levels)
    for at in is_number(spelled).arg_true():
        with suppress(InvalidInputError):
            positions.setdefault(as_text(to_numbers(spelled[at : at + 1], decimal))[0], at)
    return positions


def read_cells(feature: Feature, column: pl.Series, markers: Sequence[str], decimal: Decimal) -> Cells:
    if feature.levels is None:
        if column.dtype == pl.String and not feature.could_be_flag:
            column = to_numbers(without(column, markers), decimal)
        values = without_codes(read_numbers(column, markers, decimal), feature.codes)
        missing = np.isnan(values)
        return Cells(np.where(missing, feature.fill, values) if missing.any() else values, missing)

    positions = level_positions(feature.levels)
    if column.dtype != pl.String:
        positions = positions_as_numbers(feature.levels, decimal) | positions
    spellings, places = distinct_cells(column)
    keys = without(level_keys(spellings), markers)
    found = np.array([positions.get(MISSING_LEVEL if key is None else key, -1) for key in keys], np.intp)
    return Cells(found[places], keys.is_null().to_numpy()[places])


def _counted(gaps: dict[str, Mask]) -> str:
    shown = ", ".join(f"{np.count_nonzero(rows)} in {quoted(name)}" for name, rows in list(gaps.items())[:8])
    return shown if len(gaps) <= 8 else f"{shown}, and more in {len(gaps) - 8} other columns"


def _matrix(features: Sequence[Feature], cells: Sequence[Cells], run: Run) -> Doubles:
    n, width = len(cells[0].values), sum(feature.width for feature in features)
    run.require(16 * n * width)
    matrix = np.empty((n, width))

    def fill(chunk: slice) -> None:
        columns = [
            values[chunk] == np.arange(feature.width)[:, None] if feature.levels else values[None, chunk]
            for feature, (values, _) in zip(features, cells, strict=True)
        ]
        matrix[chunk] = np.concatenate(columns).T

    run.in_chunks(fill, n, width, fewest_rows=256)
    return matrix


class Encoded(NamedTuple):
    matrix: Floats
    kept: Indices | None = None  # the rows that the matrix holds, if some were dropped
    notices: Sequence[Notice] = ()
    filled: Mapping[int, Mask] = MappingProxyType({})  # for a column of the matrix, the rows whose number is made up


def _columns(table: Table, features: Sequence[Feature]) -> list[pl.Series]:
    by_key = {name_key(column.name): column for column in table.frame}
    if absent := [feature.name for feature in features if name_key(feature.name) not in by_key]:
        raise InvalidInputError(
            "missing_feature",
            f"The model needs {listed(absent)}, which these rows lack. "
            f"Their columns are {listed(table.frame.columns)}.",
        )
    return [by_key[name_key(feature.name)] for feature in features]


def _unseen_levels(features: Sequence[Feature], columns: list[pl.Series], cells: list[Cells]) -> Iterator[Notice]:
    for feature, column, (values, is_missing) in zip(features, columns, cells, strict=True):
        if feature.levels and (unseen := (values < 0) & ~is_missing).any():
            levels = as_text(column).filter(unseen).unique(maintain_order=True).to_list()
            yield notice(
                "unseen_level",
                f"{unseen.sum()} row(s) have a level of {quoted(feature.name)} that the model has not seen "
                f"({listed(levels, 3)}), and count as none of its levels.",
            )


def _refusal(gaps: dict[str, Mask], *, fitting: bool) -> InvalidInputError:
    row, name = min((int(rows.argmax()), name) for name, rows in gaps.items())
    detail = f"Missing value at {place(row, name)}. Fill it in"
    if fitting:
        return InvalidInputError("missing_value", f"{detail}, or set missing to impute or drop.", "missing")
    return InvalidInputError("missing_value", f"{detail}, or fit a model that imputes or drops such cells.")


def _gaps(features: Sequence[Feature], cells: Sequence[Cells]) -> dict[str, Mask]:
    return {feature.name: one.missing for feature, one in zip(features, cells, strict=True) if one.missing.any()}


def _only(kept: Indices, cells: Sequence[Cells]) -> list[Cells]:
    return [Cells(values[kept], is_missing[kept]) for values, is_missing in cells]


def encode(
    table: Table,
    features: Sequence[Feature],
    markers: Sequence[str],
    missing: Missing,
    run: Run,
    *,
    fitting: bool = False,
) -> Encoded:
    """Encodes the rows that can be placed. Only when `fitting` do messages advise the option `missing`."""
    columns = _columns(table, features)
    pairs = list(zip(features, columns, strict=True))
    cells = run.for_rows(len(table)).map(lambda pair: read_cells(*pair, markers, table.decimal), pairs)
    notices = [*table.notices, *_unseen_levels(features, columns, cells)]
    if not (gaps := _gaps(features, cells)):
        return Encoded(_matrix(features, cells, run), None, notices)
    if missing == "error":
        raise _refusal(gaps, fitting=fitting)

    option = "missing" if fitting else None
    if missing == "drop":
        kept = np.flatnonzero(~np.logical_or.reduce(list(gaps.values())))
        message = f"Dropped {len(table) - len(kept)} row(s) with missing cells ({_counted(gaps)})"
        notices.append(notice("rows_dropped", f"{message}; their label is null.", option))
        return Encoded(_matrix(features, _only(kept, cells), run), kept, notices)

    # A row that is made up of fills alone would join whichever cluster holds the medians.
    with_values = None
    if len(gaps) == len(features) and (is_empty := np.logical_and.reduce(list(gaps.values()))).any():
        message = f"{np.count_nonzero(is_empty)} row(s) have no value in any feature; their label is null."
        notices.append(notice("empty_rows", message))
        with_values = np.flatnonzero(~is_empty)
        cells = _only(with_values, cells)
        gaps = _gaps(features, cells)

    if gaps:
        total = sum(map(np.count_nonzero, gaps.values()))
        message = f"Filled {total} missing cell(s) with the median, or a level of their own: {_counted(gaps)}."
        notices.append(notice("imputed", message, option))
    spans = zip(features, spans_of(features), strict=True)
    filled = {span.start: gaps[feature.name] for feature, span in spans if feature.name in gaps and not feature.levels}
    return Encoded(_matrix(features, cells, run), with_values, notices, filled)
