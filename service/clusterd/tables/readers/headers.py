"""Headers of more than one row: groups above names, and units, types or questions below them."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from clusterd.tables.cells import NO_NUMBER, is_number

Cells = Sequence[Sequence[str]]

_UNIT = re.compile(r"[(\[]\D{1,12}\d?[)\]]|\D{1,5}")
_YEAR = re.compile(r"(?:19|20)\d\d")
# Orange writes each column's type below its name, and its role below that.
_ORANGE_TYPES = {"c", "d", "s", "t", "continuous", "discrete", "string", "time"}
_ORANGE_ROLES = {"", "c", "m", "i", "w", "class", "meta", "ignore", "weight"}


class Header(NamedTuple):
    rows: range
    names: list[str]


def _has_number(cells: Sequence[str]) -> bool:
    return bool(is_number(pl.Series(cells, dtype=pl.String)).any())


def _joined(levels: Cells) -> list[str]:
    """Joins each column's names from the top down. A group's name reaches over the blanks to its right."""
    columns = [list(column) for column in zip(*levels, strict=True)]
    for left, column in pairwise(columns):
        for level in range(len(levels) - 1):
            if column[level] or not (any(column[level + 1 :]) and any(left[level + 1 :])):
                break
            column[level] = left[level]
    return [" ".join(dict.fromkeys(filter(None, column))) for column in columns]


class _Stack:
    """The rows around a table's first, any run of which could be its header."""

    def __init__(self, rows: Cells, start: int, numeric: Sequence[bool]) -> None:
        self.rows = [[*row, *[""] * len(numeric)][: len(numeric)] for row in rows[: start + 10]]
        self.numeric = numeric
        self.used = [j for j in range(len(numeric)) if any(row[j] for row in self.rows[start + 1 :])] or [0]

    def names_all(self, names: Sequence[str], *, but_first: bool = False) -> bool:
        """Whether each column has a name of its own. A first column without one holds the rows' names."""
        needed = [names[j] for j in self.used[but_first:]]
        return all(needed) and len(set(needed)) == len(needed)

    def _over_numbers(self, at: int) -> list[str]:
        return [cell for cell, is_numeric in zip(self.rows[at], self.numeric, strict=True) if cell and is_numeric]

    def is_groups(self, at: int) -> bool:
        """Whether a row above the names is more than a title, and has no number but a year."""
        cells = self.rows[at]
        return any(cells[self.used[0] + 1 :]) and not _has_number([c for c in cells if not _YEAR.fullmatch(c)])

    def is_names(self, at: int) -> bool:
        """Whether a row has words over the numbers, or years where the next row has none."""
        cells = self._over_numbers(at)
        if cells and all(map(_YEAR.fullmatch, cells)):
            return not all(map(_YEAR.fullmatch, self._over_numbers(at + 1)))
        return any(cell.lower() not in NO_NUMBER for cell in cells) and not _has_number(cells)

    def starts_groups(self, at: int) -> bool:
        """Whether a row leaves every column of numbers to be named by the next."""
        return at + 2 < len(self.rows) and not self._over_numbers(at) and self.is_names(at + 1)

    def names_the_index(self, at: int) -> bool:
        """Whether a row only names columns that the row above left blank, as pandas' last row of a header does."""
        pairs = zip(self.rows[at], self.rows[at - 1], strict=True)
        return (
            any(self.rows[at]) and not any(cell and above for cell, above in pairs) and not _has_number(self.rows[at])
        )


def stacked_header(rows: Cells, start: int, numeric: Sequence[bool], *, is_names: bool) -> Header | None:
    """Returns the fewest rows around `start` that give each column a name of its own, or else that row alone.

    If that row is not one of names, the header is either in sparse rows above it, or there is none.
    """
    stack = _Stack(rows, start, numeric)
    is_names = is_names or stack.starts_groups(start)
    own = Header(range(start, start + 1), stack.rows[start]) if is_names else None
    if own and stack.names_all(own.names):
        return own

    top = start
    while top > max(start - 2, 0) and stack.is_groups(top - 1):
        top -= 1
    bottom = start + is_names
    while own and bottom < min(start + 3, len(stack.rows) - 1) and stack.is_names(bottom):
        bottom += 1
    if own and start + 1 < bottom < len(stack.rows) - 1 and stack.names_the_index(bottom):
        return Header(range(start, bottom + 1), _joined(stack.rows[start : bottom + 1]))

    lacks_only_first = own is not None and stack.names_all(own.names, but_first=True)
    runs = [range(first, stop) for first in range(top, start + 1) for stop in range(start + is_names, bottom + 1)]
    for run in sorted((run for run in runs if len(run) > 1), key=len):
        names = _joined(stack.rows[run.start : run.stop])
        if stack.names_all(names, but_first=not lacks_only_first):
            return Header(run, names)
    return own


def count_rows_about(rows: Cells, numeric: Sequence[bool]) -> int:
    """Counts the first rows below the header that hold units, types or questions, and no data."""
    if len(rows) > 2 and _ORANGE_TYPES & set(rows[0]) and set(rows[1]) <= _ORANGE_ROLES and not _has_number(rows[0]):
        return 2
    for count, row in enumerate(rows[:-1]):
        filled = [(cell, is_numeric) for cell, is_numeric in zip(row, numeric, strict=False) if cell]
        over_numbers = [cell for cell, is_numeric in filled if is_numeric]
        words = [cell for cell in over_numbers if cell == "-" or cell.lower() not in NO_NUMBER]
        are_units = len(numeric) > 1 and len(words) == len(filled) and all(map(_UNIT.fullmatch, words))
        # Over a single column, a word is as likely a mistake.
        if not words or _has_number(words) or not (are_units or len(set(words)) > 1):
            return count
    return 0
