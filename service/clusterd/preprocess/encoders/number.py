"""A feature whose cells are numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from clusterd.core.arrays import MAX_VALUE, Doubles, Floats, Indices
from clusterd.core.options import Number
from clusterd.core.quantiles import quantiles
from clusterd.preprocess.encoders.base import MOSTLY_MISSING, Cells, Encoder, Sql, TrainingColumn
from clusterd.preprocess.scaling import Moments
from clusterd.tables.cells import NO_NUMBER, to_numbers, without
from clusterd.tables.flags import FLAGS, text_as_numbers
from clusterd.tables.rows import Decimal, bad_number, place

MEDIAN_ROWS = 20_000
# Stepping by this prime scatters over any number of rows, however periodic they are.
STRIDE = 2_654_435_761


def scattered(n: int, most: int) -> slice | Indices:
    """Returns all of n rows, or if they are too many an even sample."""
    return slice(None) if n <= most else np.arange(most) * STRIDE % n


def _median(values: Doubles, weights: Floats) -> float:
    present = ~np.isnan(values)
    if len(weights):
        present &= weights > 0
        weights = weights[present]
    return float(quantiles(values[present], [0.5], weights)[0]) if present.any() else 0.0


def read_numbers(column: pl.Series, markers: Sequence[str], decimal: Decimal, *, fitting: bool = False) -> Doubles:
    """Reads a column as numbers, with NaN where a cell is missing."""
    if column.dtype == pl.String:
        column = text_as_numbers(without(column, markers), decimal, fitting=fitting)
    values: Doubles = column.cast(pl.Float64).to_numpy()
    if not np.vdot(values, values) < MAX_VALUE**2 and (too_large := np.abs(values) > MAX_VALUE).any():
        row = int(too_large.argmax())
        raise bad_number(values[row], place(row, column.name))
    return values


def without_codes(values: Doubles, codes: Sequence[float]) -> Doubles:
    """Returns the values with NaN for each number that means "missing"."""
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def is_two_valued(values: Floats) -> bool:
    """Whether the column is a flag, or constant."""
    return len(np.unique(values[:64])) <= 2 and len(np.unique(values)) <= 2


@dataclass(frozen=True, kw_only=True)
class NumberEncoder(Encoder):
    """A number is its own encoding, and the median stands in for a missing one."""

    kind = "number"
    stored_fields: ClassVar = {"codes": list[Number]}
    reads_numbers = is_quantity = True

    codes: Sequence[float] = ()  # numbers that mean "missing"

    @classmethod
    def accepts(cls, column: TrainingColumn) -> bool:
        return column.numbers is not None

    @classmethod
    def fit(cls, column: TrainingColumn) -> tuple[Self, str | None]:
        values, weights = column.numbers, column.weights
        assert values is not None
        missing = np.count_nonzero(np.isnan(values))

        # The fill of a large column without gaps serves only later rows, and a sample's median is enough for that.
        some = slice(None) if missing else scattered(len(values), MEDIAN_ROWS)
        fill = _median(values[some], weights[some] if len(weights) else weights)
        encoder = cls(name=column.cells.name, fill=fill, codes=column.codes)
        if missing > MOSTLY_MISSING * len(values):
            return encoder, "mostly missing"
        return encoder, "constant" if missing and np.nanmin(values) == np.nanmax(values) else None

    @property
    def passes_numbers(self) -> bool:
        return not self.codes

    @property
    def _could_be_flag(self) -> bool:
        """Whether it takes yes and no for 1 and 0. The median of a flag lies between them."""
        return 0 <= self.fill <= 1

    def read(self, column: pl.Series, markers: Sequence[str], decimal: Decimal) -> Cells:
        if column.dtype == pl.String and not self._could_be_flag:
            column = to_numbers(without(column, markers), decimal)
        values = without_codes(read_numbers(column, markers, decimal), self.codes)
        missing = np.isnan(values)
        return Cells(np.where(missing, self.fill, values) if missing.any() else values, missing)

    def decode(self, encoded: Floats) -> Sequence[float]:
        values: list[float] = encoded[:, 0].tolist()
        return values

    def balance(self, rows: Floats, moments: Moments, offsets: Doubles, factors: Doubles, *, by_spread: bool) -> None:
        """Puts two values at most 2 apart, since standardising would blow up a rare one.

        Two that are not a flag's 0 and 1, such as a sex of 1 or 2, count half, as they would if they were words.
        """
        if by_spread and moments.low[0] < moments.high[0] and is_two_valued(rows[:, 0]):
            factors[0] = 2 / (moments.high[0] - moments.low[0])
            if (moments.low[0], moments.high[0]) != (0, 1) and moments.deviation[0]:
                factors[0] = min(factors[0], 0.5**0.5 / moments.deviation[0])

    def sql_value(self, key: str, sql: Sql) -> str:
        cases = f"WHEN {sql.one_of(key, [*NO_NUMBER, *sql.markers])} THEN NULL"
        for flag in (1, 0) if self._could_be_flag else ():
            cases += f" WHEN {sql.one_of(key, (text for text in FLAGS if FLAGS[text] == flag))} THEN {flag}"
        value = f"CASE {cases} ELSE {sql.as_number(key)} END"
        for code in self.codes:
            value = f"NULLIF({value}, {sql.number(code)})"
        return value

    def to_stored(self) -> dict[str, Any]:
        return {"codes": list(self.codes)} if self.codes else {}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], **identity: Any) -> Self:
        return cls(codes=stored.get("codes", ()), **identity)
