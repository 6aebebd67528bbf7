"""A feature whose cells are the answers of a worded scale, each encoded as its place on that scale."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Floats
from clusterd.errors import Notice, listed, notice, quoted
from clusterd.preprocess.encoders.base import MOSTLY_MISSING, Cells, Encoder, Sql, TrainingColumn
from clusterd.preprocess.encoders.category import CategoryEncoder, read_levels
from clusterd.preprocess.scaling import Moments
from clusterd.preprocess.worded_scales import could_be_answers, is_no_answer, order_answers
from clusterd.tables.cells import BLANKS
from clusterd.tables.column_types import NEARLY_CONSTANT, as_text
from clusterd.tables.rows import Decimal, name_key

PROBE_CELLS = 200


@dataclass(frozen=True, kw_only=True)
class OrdinalEncoder(Encoder):
    """The lowest answer is 1. One that is not on the scale, such as "don't know", is a missing cell."""

    kind = "ordinal"
    stored_fields: ClassVar = {"scales": list[str]}
    reads_numbers, is_quantity = False, True

    scale: Sequence[str]  # from low to high

    @classmethod
    def accepts(cls, column: TrainingColumn) -> bool:
        if column.kind != "category":
            return False
        # The first cells rule out nearly every other category, without a pass over them all.
        first = read_levels(column.cells.head(PROBE_CELLS), column.markers)
        if not could_be_answers(list(first)):
            return False
        return order_answers(list(read_levels(column.cells, column.markers))) is not None

    @classmethod
    def fit(cls, column: TrainingColumn) -> tuple[Self, str | None]:
        scale = order_answers(list(read_levels(column.cells, column.markers)))
        assert scale is not None
        encoder = cls(name=column.cells.name, scale=scale)
        values, missing = encoder.read(column.cells, column.markers, None)

        weights = column.weights[~missing] if len(column.weights) else None
        counts = np.bincount(values[~missing].astype(np.intp), weights)
        encoder = replace(encoder, fill=float(max(1, np.cumsum(counts).searchsorted(counts.sum() / 2))))
        if missing.mean() > MOSTLY_MISSING:
            return encoder, "mostly missing"
        return encoder, "nearly constant" if counts.max() >= NEARLY_CONSTANT * counts.sum() else None

    @cached_property
    def _levels(self) -> CategoryEncoder:
        """Matches cells to answers, whatever their case and spacing."""
        return CategoryEncoder(name=self.name, levels=self.scale)

    @property
    def rungs(self) -> Sequence[str]:
        return self.scale

    def read(self, column: pl.Series, markers: Sequence[str], decimal: Decimal) -> Cells:
        positions = self._levels.read(column, markers, decimal).values
        return Cells(np.where(positions < 0, self.fill, positions + 1.0), positions < 0)

    def notices(self, column: pl.Series, cells: Cells) -> Iterator[Notice]:
        if not cells.missing.any():
            return
        answers = as_text(column).filter(cells.missing).drop_nulls().unique(maintain_order=True)
        if unseen := [answer for answer in answers if name_key(answer) not in BLANKS and not is_no_answer(answer)]:
            message = f"Answers that are not on the scale of {quoted(self.name)} count as missing: {listed(unseen, 3)}."
            yield notice("unseen_level", message)

    def decode(self, encoded: Floats) -> Sequence[str]:
        """Returns the nearest answer to each row's value."""
        return [self.scale[at - 1] for at in np.clip(np.rint(encoded[:, 0]), 1, len(self.scale)).astype(int)]

    def describe(self, means: Doubles) -> dict[str, Any]:
        return {"mean": float(means[0]), "scale": list(self.scale)}

    def balance(self, rows: Floats, moments: Moments, offsets: Doubles, factors: Doubles, *, by_spread: bool) -> None:
        """Keeps neighbouring answers at most 2 apart, as two levels are, since standardising blows up a rare one."""
        factors[0] = min(factors[0], 2)

    def sql_value(self, key: str, sql: Sql) -> str:
        return f"(NULLIF({self._levels.sql_value(key, sql)}, -1) + 1)"

    def to_stored(self) -> dict[str, Any]:
        return {"scales": list(self.scale)}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], **identity: Any) -> Self:
        return cls(
            scale=CategoryEncoder.from_stored({"levels": stored.get("scales", [])}, **identity).levels, **identity
        )
