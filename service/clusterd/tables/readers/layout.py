"""Finds where a table starts in a grid of cells: below titles, and below one or several rows of names."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Mask
from clusterd.errors import Notice, listed, notice, quoted
from clusterd.tables.cells import NO_NUMBER, is_number
from clusterd.tables.readers.headers import Cells, count_rows_about, stacked_header
from clusterd.tables.rows import require_size

HEAD_ROWS = 200
# A row belongs to the table if it fills this share of the cells that a usual row fills.
FULL_ENOUGH = 0.6
MOST_TOP_ROWS = 30


class Layout(NamedTuple):
    names: list[str] | None  # None: there is no header
    top: int  # the header's row
    first_row: int  # of the data
    width: int
    notices: list[Notice]


def span(row: Sequence[str]) -> int:
    """Returns the number of cells up to the last that is filled."""
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _counts_up(cells: Sequence[str]) -> bool:
    """Like the years, or the 0, 1, 2 of pandas, that stand as column names."""
    if len(cells) < 2 or not all(cell.isascii() and cell.isdigit() and len(cell) < 5 for cell in cells):
        return False
    numbers = list(map(int, cells))
    steps = {after - before for before, after in pairwise(numbers)}
    return (numbers[0] == 0 and steps == {1}) or (numbers[0] >= 1900 and numbers[-1] <= 2100 and min(steps) > 0)


def _are_years(values: Doubles) -> Mask:
    are_years: Mask = ((values >= 1900) & (values <= 2100) & (values == np.trunc(values))).all(axis=-1)
    return are_years


def padded(row: Sequence[str], width: int) -> list[str]:
    """Returns the row at this width, cut or filled with blanks."""
    return [*row, *[""] * width][:width]


class _Head:
    """The grid's first rows. Methods count among `full`, those that fill enough cells to be part of the table."""

    def __init__(self, rows: Cells) -> None:
        self.filled = np.array([sum(map(bool, row)) for row in rows])
        require_size(int(self.filled.sum()), 1)
        self.usual = float(np.median(self.filled[self.filled > 0][np.count_nonzero(self.filled) // 2 :]))
        self.full: list[int] = np.flatnonzero(self.filled >= max(FULL_ENOUGH * self.usual, min(2, self.usual))).tolist()
        self.rows = [rows[at] for at in self.full]
        self.width = max(map(span, self.rows))
        require_size(1, self.width)
        cells = pl.Series([cell for row in self.rows for cell in padded(row, self.width)], dtype=pl.String)
        self.numbers = is_number(cells).to_numpy().reshape(-1, self.width)
        self.words = ~self.numbers & ~cells.str.to_lowercase().is_in(NO_NUMBER).to_numpy().reshape(-1, self.width)
        self.values = cells.cast(pl.Float64, strict=False).to_numpy().reshape(-1, self.width)
        body = slice(len(self.full) // 2, None)
        self.numeric = self.numbers[body].sum(axis=0) > self.words[body].sum(axis=0)

    def _recurs(self, i: int) -> list[bool]:
        """Says for each column of levels whether row i holds one of them. A repeated header is no sign of that."""
        row = padded(self.rows[i], self.width)
        others = [padded(other, self.width) for other in self.rows[i + 1 :] if other != self.rows[i]]
        columns = [Counter(other[j] for other in others if other[j]) for j in np.flatnonzero(~self.numeric)]
        cells = (row[j] for j in np.flatnonzero(~self.numeric))
        return [cell in seen for cell, seen in zip(cells, columns, strict=True) if 1 < len(seen) <= seen.total() / 4]

    def _are_names(self, i: int) -> bool:
        """Whether the numbers of a row name their columns, as wavelengths or years do, judged by the rows below."""
        own, below = self.values[i, self.numeric], self.values[i + 1 :, self.numeric]
        if len(own) > 1 and _are_years(own) and not _are_years(below).any():
            return True
        rises = (np.diff(own) > 0).all() and not (np.diff(below) > 0).all(axis=1).any()
        if rises and len(own) > 1 and ((np.diff(own) == 1).all() or (len(own) > 2 and len(own) + len(below) > 7)):
            return True
        is_corner_blank = not self.rows[i][0] and bool(self.words[i + 1 :, 0].all())
        return is_corner_blank or (len(below) >= 20 and bool(recurs := self._recurs(i)) and not any(recurs))

    @np.errstate(invalid="ignore")
    def is_header(self, i: int) -> bool:
        """Whether row i is unlike the rows below it, as words are above numbers."""
        if not self.numeric.any():
            return 2 * sum(self._recurs(i)) <= self.width
        if 2 * self.words[i, self.numeric].sum() > self.numbers[i, self.numeric].sum():
            return True
        if i + 1 < len(self.rows) and self.words[i + 1 :, ~self.numeric].any() and self._are_names(i):
            return True

        digits = [cell for cell, is_digits in zip(self.rows[i], self.numbers[i], strict=False) if is_digits]
        below = self.rows[i + 1 : i + 9]
        if not below or not _counts_up(digits) or _counts_up([cell for cell in below[0] if cell.isdigit()]):
            return False
        holds_counts = all(cell.isdigit() for row in below for cell in row if cell)
        return bool(self.words[i].any()) or digits[0] != "0" or not holds_counts

    def _names_all(self, i: int) -> bool:
        return bool(self.numeric.any() and self.words[i, self.numeric].all())

    def _outranks(self, later: int, i: int) -> bool:
        """Whether a later row of names is the header, and row i only stands above the table."""
        between = range(i, later)
        stands_apart = self.full[later] > self.full[later - 1] + 1
        if self.filled[self.full[i]] > self.filled[self.full[later]] >= self.usual:
            return later == i + 1 and self.filled[self.full[i]] > self.usual + 1  # a logger's line about itself
        has_data = any(self.filled[self.full[j]] >= self.usual and not self.is_header(j) for j in between)
        if has_data:  # only as pairs of a name and a value, above a gap
            return stands_apart and all(self.words[j, 0] for j in between) and bool(self.numeric[0])
        return bool(stands_apart or self.width == 1 or self.filled[self.full[later]] > self.filled[self.full[i]])

    def top(self) -> int:
        """The table's first row."""
        top = 0
        for later in range(1, min(len(self.full) - 1, MOST_TOP_ROWS)):
            if self._names_all(later) and self._outranks(later, top):
                top = later
        return top


def find_layout(rows: Cells) -> Layout:
    """Finds the header and the first row of data. `rows` are the grid's first, as stripped text."""
    head = _Head(rows)
    top = head.top()
    start, numeric = head.full[top], head.numeric.tolist()
    header = stacked_header(rows, start, numeric, is_names=head.is_header(top))
    if header:
        start = header.rows.start
    else:  # a short first row of numbers is data with gaps, not a title
        start = next((at for at in range(start) if any(rows[at]) and is_number(pl.Series(rows[at][:1])).all()), start)

    width, notices = max(map(span, rows[start:])), []
    if titles := [next(filter(None, row)) for row in rows[:start] if any(row)]:
        message = f"Skipped {len(titles)} title row(s) above the table, from {quoted(titles[0])}."
        notices.append(notice("rows_skipped", message))
    if not header:
        return Layout(None, start, start, width, notices)

    below = header.rows.stop
    if skipped := count_rows_about(rows[below:], numeric):
        cells = listed(list(filter(None, rows[below])), 3)
        message = f"Skipped {skipped} row(s) of units or notes below the header ({cells})."
        notices.append(notice("rows_skipped", message))
    names = rows[start] if len(header.rows) == 1 else header.names
    return Layout(padded(names, width), start, below + skipped, width, notices)
