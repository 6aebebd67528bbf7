"""A feature whose cells are levels, each with a 0/1 column."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Floats, Indices, Mask
from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.preprocess.encoders.base import MOSTLY_MISSING, Cells, Encoder, Sql, TrainingColumn
from clusterd.preprocess.scaling import Moments
from clusterd.tables.cells import BLANKS, is_number, to_numbers, without
from clusterd.tables.column_types import (
    MISSING_LEVEL,
    NEARLY_CONSTANT,
    as_text,
    count_levels,
    distinct_cells,
    level_keys,
)
from clusterd.tables.flags import FLAGS, TICKS, UNTICKED, flags_among
from clusterd.tables.rows import Decimal, name_key, tidy_name

MOST_NAMED_LEVELS = 1000
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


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
    if len(own) == 2 and UNTICKED in own and own.keys() & TICKS:
        blank = own[UNTICKED]
        return dict.fromkeys([MISSING_LEVEL, *FLAGS], blank) | dict.fromkeys(TICKS, 1 - blank) | own
    commonest = {value: own[key] for key, value in reversed(_flags_of(list(own)).items())}
    return {key: commonest[value] for key, value in FLAGS.items() if value in commonest} | own


def positions_as_numbers(levels: Sequence[str], decimal: Decimal) -> dict[str, int]:
    """Maps levels such as 007 and 10% to their positions, by the keys that they have where they are numbers."""
    positions: dict[str, int] = {}
    spelled = pl.Series(levels)
    for at in is_number(spelled).arg_true():
        with suppress(InvalidInputError):
            positions.setdefault(as_text(to_numbers(spelled[at : at + 1], decimal))[0], at)
    return positions


@dataclass(frozen=True, kw_only=True)
class CategoryEncoder(Encoder):
    """A missing cell is encoded as a level too, if training had one. An unseen level is none of the levels."""

    kind = "category"
    stored_fields: ClassVar = {"levels": list[str]}
    reads_numbers = is_quantity = False

    levels: Sequence[str]  # as people spelled them, commonest first

    @classmethod
    def accepts(cls, column: TrainingColumn) -> bool:
        return column.kind == "category"

    @classmethod
    def fit(cls, column: TrainingColumn) -> tuple[Self, str | None]:
        cells, counts = column.cells, read_levels(column.cells, column.markers)
        if len(counts) > MOST_NAMED_LEVELS:
            detail = f"Column {quoted(cells.name)} has {len(counts)} levels; the limit is {MOST_NAMED_LEVELS}."
            raise InvalidInputError("unusable_feature", f"{detail} Group them, or leave it out.", "features")

        encoder = cls(name=cells.name, levels=list(counts))
        if cells.null_count() > MOSTLY_MISSING * len(cells):
            return encoder, "mostly missing"
        if max(counts.values()) >= NEARLY_CONSTANT * len(cells):
            return encoder, "constant" if len(counts) == 1 else "nearly constant"
        return encoder, None

    @property
    def column_levels(self) -> Sequence[str]:
        return self.levels

    def read(self, column: pl.Series, markers: Sequence[str], decimal: Decimal) -> Cells:
        """Reads each cell as its position among the levels, -1 for an unseen one."""
        positions = level_positions(self.levels)
        if column.dtype != pl.String:
            positions = positions_as_numbers(self.levels, decimal) | positions
        spellings, places = distinct_cells(column)
        keys = without(level_keys(spellings), markers)
        found = np.array([positions.get(MISSING_LEVEL if key is None else key, -1) for key in keys], np.intp)
        return Cells(found[places], keys.is_null().to_numpy()[places] & (UNTICKED not in self.levels))

    def transform(self, values: Doubles | Indices) -> Mask:
        is_level: Mask = values == np.arange(self.width)[:, None]
        return is_level

    def notices(self, column: pl.Series, cells: Cells) -> Iterator[Notice]:
        if (is_unseen := (cells.values < 0) & ~cells.missing).any():
            levels = as_text(column).filter(is_unseen).unique(maintain_order=True).to_list()
            yield notice(
                "unseen_level",
                f"{is_unseen.sum()} row(s) have a level of {quoted(self.name)} that the model has not seen "
                f"({listed(levels, 3)}), and count as none of its levels.",
            )

    def decode(self, encoded: Floats) -> Sequence[str]:
        """Returns each row's commonest level."""
        return [self.levels[at] for at in encoded.argmax(axis=1)]

    def describe(self, means: Doubles) -> dict[str, Any]:
        return {"levels": dict(zip(self.levels, np.abs(means).round(12).tolist(), strict=True))}

    def balance(self, rows: Floats, moments: Moments, offsets: Doubles, factors: Doubles, *, by_spread: bool) -> None:
        """Gives the category the variance of one standardised number, with no two levels more than 2 apart.

        One of two levels, such as sex, gets half. A single cut takes all of its variance, but half of that of three
        levels and 64% of a normal number's, so it would else always be cut first. Yes and no weigh as 1 and 0 do.
        """
        keys = [key for key in map(name_key, self.levels) if key != MISSING_LEVEL]
        share = 0.5 if len(keys) == 2 and len(flags_among(keys)) < 2 else 1
        variance = float((moments.deviation**2).sum()) / share
        offsets[:] = 0
        factors[:] = (max(variance, 0.5) if by_spread else 2) ** -0.5

    def _sql_keys(self, decimal: Decimal) -> dict[int, list[str]]:
        """For each level, the keys that `read` takes for it."""
        as_numbers = positions_as_numbers(self.levels, decimal)
        positions = {f"{key}.0": at for key, at in as_numbers.items()} | as_numbers | level_positions(self.levels)
        keys: dict[int, list[str]] = defaultdict(list)
        for key, at in positions.items():
            keys[at] += [key, f"{key}."]
        for at, level in enumerate(self.levels):
            # SQLite lowers ASCII only; so does PostgreSQL in the C locale.
            keys[at] += [tidy_name(form).translate(_ASCII_LOWER) for form in (level, level.upper(), level.title())]
        return keys

    def sql_value(self, key: str, sql: Sql) -> str:
        keys = self._sql_keys(sql.decimal)
        cases = " ".join(f"WHEN {sql.one_of(key, keys[at])} THEN {at}" for at in range(self.width))
        blank = self.levels.index(UNTICKED) if UNTICKED in self.levels else "NULL"
        return f"CASE WHEN {sql.one_of(key, [*BLANKS, *sql.markers])} THEN {blank} {cases} ELSE -1 END"

    def sql_columns(self, value: str, sql: Sql) -> Iterator[str]:
        if_missing = level_positions(self.levels).get(MISSING_LEVEL, -1)
        for at in range(self.width):
            yield f"CASE COALESCE({value}, {if_missing}) WHEN {at} THEN 1 ELSE 0 END"

    def to_stored(self) -> dict[str, Any]:
        return {"levels": list(self.levels)}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], **identity: Any) -> Self:
        levels = stored.get("levels", [])
        if not 0 < len(set(map(name_key, levels))) == len(levels):
            raise ValueError("a category needs levels, and they must differ")
        return cls(levels=levels, **identity)
