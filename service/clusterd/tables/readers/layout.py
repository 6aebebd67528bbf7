"""Finds where a table starts in a grid of cells: below titles, and below one or several rows of names."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterd.errors import Notice, listed, notice, quoted
from clusterd.tables.cells import NO_NUMBER, is_number
from clusterd.tables.rows import require_size

HEAD_ROWS = 200
# A row belongs to the table if it fills this share of the cells that a usual row fills.
FULL_ENOUGH = 0.6
MOST_TOP_ROWS = 30
_UNIT = re.compile(r"[(\[]\D{1,12}\d?[)\]]|\D{1,5}")

Grid = Sequence[Sequence[str]]


class Layout(NamedTuple):
    names: list[str] | None  # None: there is no header
    top: int  # the header's row
    first_row: int  # of the data
    width: int
    notices: list[Notice]


def _span(row: Sequence[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _counts_up(cells: Sequence[str]) -> bool:
    """Like the years, or the 0, 1, 2 of pandas, that stand as column names."""
    if len(cells) < 2 or not all(cell.isascii() and cell.isdigit() and len(cell) < 5 for cell in cells):
        return False
    numbers = list(map(int, cells))
    steps = {after - before for before, after in pairwise(numbers)}
    return (numbers[0] == 0 and steps == {1}) or (numbers[0] >= 1900 and numbers[-1] <= 2100 and min(steps) > 0)


def padded(row: Sequence[str], width: int) -> list[str]:
    return [*row, *[""] * width][:width]


class _Head:
    """The grid's first rows. Methods count among `full`, those that fill enough cells to be part of the table."""

    def __init__(self, rows: Grid) -> None:
        self.filled = np.array([sum(map(bool, row)) for row in rows])
        require_size(int(self.filled.sum()), 1)
        self.usual = float(np.median(self.filled[self.filled > 0][np.count_nonzero(self.filled) // 2 :]))
        self.full: list[int] = np.flatnonzero(self.filled >= max(FULL_ENOUGH * self.usual, min(2, self.usual))).tolist()
        self.rows = [rows[at] for at in self.full]
        self.width = max(map(_span, self.rows))
        require_size(1, self.width)
        cells = pl.Series([cell for row in self.rows for cell in padded(row, self.width)], dtype=pl.String)
        self.numbers = is_number(cells).to_numpy().reshape(-1, self.width)
        self.words = ~self.numbers & ~cells.str.to_lowercase().is_in(NO_NUMBER).to_numpy().reshape(-1, self.width)
        body = slice(len(self.full) // 2, None)
        self.numeric = self.numbers[body].sum(axis=0) > self.words[body].sum(axis=0)

    def is_header(self, i: int) -> bool:
        """Words stand above the numbers, or names that count up above cells that do not."""
        if not self.numeric.any() or 2 * self.words[i, self.numeric].sum() > self.numbers[i, self.numeric].sum():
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


def _second_headers(rows: Grid, numeric: Sequence[bool]) -> int:
    """How many rows below the header hold units, questions or other words over every column of numbers."""
    for count, row in enumerate(rows[:-1]):
        filled = [(cell, is_numeric) for cell, is_numeric in zip(row, numeric, strict=False) if cell]
        over_numbers = [cell for cell, is_numeric in filled if is_numeric]
        words = [cell for cell in over_numbers if cell == "-" or cell.lower() not in NO_NUMBER]
        are_units = len(numeric) > 1 and len(words) == len(filled) and all(map(_UNIT.fullmatch, words))
        # Over a single column, a word is as likely a mistake.
        if not words or is_number(pl.Series(words)).any() or not (are_units or len(set(words)) > 1):
            return count
    return 0


def find_layout(rows: Grid) -> Layout:
    """`rows` are the grid's first, as stripped text."""
    head = _Head(rows)
    top = head.top()
    start, has_header = head.full[top], head.is_header(top)
    if not has_header:  # a short first row of numbers is data with gaps, not a title
        start = next((at for at in range(start) if any(rows[at]) and is_number(pl.Series(rows[at][:1])).all()), start)
    width = max(map(_span, rows[start:]))
    notices = []
    if titles := [next(filter(None, row)) for row in rows[:start] if any(row)]:
        message = f"Skipped {len(titles)} title row(s) above the table, from {quoted(titles[0])}."
        notices.append(notice("rows_skipped", message))
    if not has_header:
        return Layout(None, start, start, width, notices)
    if skipped := _second_headers(rows[start + 1 :], head.numeric.tolist()):
        cells = listed(list(filter(None, rows[start + 1])), 3)
        notices.append(
            notice("rows_skipped", f"Skipped {skipped} row(s) of units or notes below the header ({cells}).")
        )
    return Layout(padded(rows[start], width), start, start + 1 + skipped, width, notices)
