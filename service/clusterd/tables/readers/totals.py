"""Finds the rows that sum up other rows: a total at either end or among them, and the subtotals of groups.

The values come first, so a total needs no particular label, and a firm named Total stays a row.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Indices, Mask
from clusterd.errors import InvalidInputError
from clusterd.tables.cells import holds_codes, looks_numeric, to_numbers
from clusterd.tables.units import starts_with_amounts

MOST_COLUMNS, MOST_LABEL_COLUMNS = 16, 3
# A larger table came from a program, and is searched only if one of its ends or its labels give cause.
MOST_SEARCHED_ROWS = 50_000
MOST_AMOUNT_ROWS = 5000  # for reading amounts with a unit, which are still text, only to add them up
END_ROWS = 3
# Rounded figures add up this closely.
TOLERANCE = 1e-3
# The digits that must agree before chance is ruled out, for a row at an end that matches in every column.
FEWEST_DIGITS = 3

_SUMMARY = (
    r"(?i)^(?:(?:grand )?(?:totals?|totale|totaal)(?: g[eé]n?[eé]?rale?)?"
    r"|sum|summe|gesamt\w*|average|mean|合计|总计|总和|平均值?)\s*[:：]?$"
)
_SUBTOTAL = r"(?i)^(?:sub-?total|sous-total|zwischensumme|小计)\b"


def _agrees(cells: Doubles, sums: Doubles, tolerance: float = TOLERANCE) -> Mask:
    agrees: Mask = np.abs(cells - sums) < tolerance * np.abs(cells)
    return agrees


def _digits(cells: Doubles, sums: Doubles) -> float:
    """Counts the digits in which cells agree with sums. The zeros of a round number prove nothing."""
    count = 0.0
    for cell, total in zip(cells.ravel().tolist(), sums.ravel().tolist(), strict=True):
        if abs(cell - total) < TOLERANCE * abs(cell):
            written = len(f"{abs(cell):.9e}".partition("e")[0].replace(".", "").rstrip("0"))
            count += min(written, -math.log10(max(abs(1 - total / cell), 1e-12)))
    return count


def _lacks_cells(frame: pl.DataFrame, row: int) -> bool:
    """Whether the row has a gap in a column that nearly all others fill."""
    gaps = zip(frame.row(row), frame.null_count().row(0), strict=True)
    return any(cell is None and count <= max(1, frame.height // 10) for cell, count in gaps)


def _is_named_total(frame: pl.DataFrame, labels: pl.Series, values: Doubles, row: int, is_apart: bool) -> bool:
    """Judges a row whose label is a word for a summary. Only "Total" could be a name, and needs any other sign."""
    if labels[row].lower() != "total" or is_apart or _lacks_cells(frame, row) or looks_numeric(labels):
        return True
    others = np.ma.masked_invalid(np.delete(values, row, axis=0))
    sums, means = others.sum(axis=0).filled(np.nan), others.mean(axis=0).filled(np.nan)
    covers_them = (values[row] >= sums) & (sums > 0)  # as when some rows were filtered out
    is_summary = _agrees(values[row], sums, 0.02) | _agrees(values[row], means, 0.01)
    return bool(is_summary.any() or covers_them.all())


def _labelled(frame: pl.DataFrame, labels: list[pl.Series], values: Doubles, lines: Indices) -> Mask:
    """Marks the rows that say that they are subtotals, and those at either end that say that they are totals."""
    n = frame.height
    found = labels[0].str.contains(_SUBTOTAL).fill_null(value=False).to_numpy().copy()
    for rows in (range(n - 1, max(n - 1 - END_ROWS, 0), -1), range(min(1, n - 1))):
        for row in rows:
            column = next((column for column in labels if column[row] is not None), labels[0])
            is_named = column[row : row + 1].str.contains(_SUMMARY).any() and (column == column[row]).sum() == 1
            is_apart = bool(row and lines[row] > lines[row - 1] + 1)
            if not (is_named and _is_named_total(frame, column, values, row, is_apart)):
                break
            found[row] = True
    return found


def _next_subtotal(values: Doubles) -> int | None:
    """Returns the first row that is, in most of its columns, the sum of all the rows above it."""
    for reach in (16, 256, 4096):
        block = values[:reach]
        agreeing = _agrees(block[1:], block.cumsum(axis=0)[:-1]).sum(axis=1)
        if len(hits := np.flatnonzero(2 * agreeing > np.count_nonzero(block[1:], axis=1))):
            return int(hits[0]) + 1
        if reach >= len(values):
            break
    return None


def _subtotals(values: Doubles) -> list[int]:
    """Returns rows that each sum the group above them, if such groups make up the whole table."""
    found: list[int] = []
    digits: dict[bytes, float] = {}  # by subtotal, since a cycle such as 1, 2, 3 proves no more by coming again
    start, lone_rows = 0, 0
    while (size := _next_subtotal(values[start:])) and lone_rows <= len(found) / 2 + 2:
        group, subtotal = values[start : start + size], values[start + size]
        if np.count_nonzero(group.any(axis=1)) > 1:
            sums = group.sum(axis=0)
            # Flags and small counts often add up by chance, so a cell's first digit is no evidence.
            digits[subtotal.tobytes()] = _digits(subtotal, sums) - np.count_nonzero(_agrees(subtotal, sums))
        else:  # the subtotal is only a repeated row
            lone_rows += 1
        found.append(start + size)
        start += size + 1
    is_whole = start >= len(values) - 1 and len(found) > max(1, 2 * lone_rows)
    return found if is_whole and sum(digits.values()) >= FEWEST_DIGITS else []


def _total(frame: pl.DataFrame, values: Doubles, rows: Indices) -> int | None:
    """Returns the place among `rows` of one that is the sum of the others, in too many digits for chance."""
    sums = values.sum(axis=0)
    agreeing = (_agrees(values, sums - values) & (np.count_nonzero(values, axis=0) > 3)).sum(axis=1)
    if not agreeing[at := int(agreeing.argmax())]:
        return None

    share = agreeing[at] / np.count_nonzero(values[at])
    needed = FEWEST_DIGITS + (0 if share == 1 else 1 if share >= 0.5 else 5)
    needed += 0 if at in (0, len(values) - 1) else 3
    needed -= 2 if _lacks_cells(frame, int(rows[at])) else 0
    return at if _digits(values[at], sums - values[at]) >= needed else None


def _amounts(frame: pl.DataFrame) -> Iterator[pl.Series]:
    for column in frame:
        if starts_with_amounts(column) and looks_numeric(column) and not holds_codes(column):
            with suppress(InvalidInputError):
                yield to_numbers(column, None)


def _gives_cause(numbers: list[pl.Series], labels: list[pl.Series]) -> bool:
    if any(column[[0, -1]].str.contains(_SUMMARY).any() for column in labels):
        return True
    if labels and labels[0].str.contains(_SUBTOTAL).any():
        return True
    ends = np.array([(column[0], column[-1], column.sum()) for column in numbers], np.float64).reshape(-1, 3)
    return bool(_agrees(ends[:, :2], ends[:, 2:] - ends[:, :2]).any())


@np.errstate(all="ignore")  # infinite cells are refused later, by their place
def find_totals(frame: pl.DataFrame, lines: Indices) -> Mask:
    """Marks the totals and subtotals among a table's typed rows, which stand on these lines of their file."""
    numbers = [column for column in frame[:, : 4 * MOST_COLUMNS] if column.dtype != pl.String][:MOST_COLUMNS]
    if frame.height <= MOST_AMOUNT_ROWS:
        numbers += _amounts(frame[:, :MOST_COLUMNS])
    labels = [column for column in frame[:, :MOST_LABEL_COLUMNS] if column.dtype == pl.String]
    found = np.zeros(frame.height, bool)
    if frame.height > MOST_SEARCHED_ROWS and not _gives_cause(numbers, labels):
        return found

    values = np.array([column.to_numpy() for column in numbers], np.float64).reshape(-1, frame.height).T
    if labels:
        found = _labelled(frame, labels, values, lines)
    if not numbers or found.all():
        return found

    values[np.isnan(values)] = 0
    rows = np.flatnonzero(~found)
    for ordered in (rows, rows[::-1]):  # a pivot table puts each subtotal above its group
        if subtotals := _subtotals(values[ordered]):
            found[ordered[subtotals]] = True
            rows = np.flatnonzero(~found)
            break
    if (at := _total(frame, values[rows], rows)) is not None:
        found[rows[at]] = True
    return found
