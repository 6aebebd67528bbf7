"""Finds the table in a grid of cells, as people lay one out: titles above, totals and notes below."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from service.errors import Notice, listed, notice, quoted
from service.tables.cells import NO_NUMBER, is_number, to_numbers, typed_table
from service.tables.rows import DecimalMark, Rows, require_size

HEAD_ROWS = 200
# A row belongs to the table if it fills this share of the cells that a usual row fills.
FULL_ENOUGH = 0.6
MOST_FOOTER_ROWS = 10
_UNIT = re.compile(r"[(\[]\D{1,12}\d?[)\]]|\D{1,5}")
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|average|mean|合计|总计|总和|平均值?)\s*[:：]?")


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


def find_layout(head: Sequence[Sequence[str]]) -> Layout:
    """`head` is the grid's first rows, as stripped text."""
    filled = np.array([sum(map(bool, row)) for row in head])
    require_size(int(filled.sum()), 1)
    usual = float(np.median(filled[filled > 0][np.count_nonzero(filled) // 2 :]))
    full = np.flatnonzero(filled >= max(FULL_ENOUGH * usual, min(2, usual))).tolist()
    width = max(_span(head[at]) for at in full)
    require_size(1, width)
    cells = pl.Series([cell for at in full for cell in [*head[at], *[""] * width][:width]], dtype=pl.String)
    numbers = is_number(cells).to_numpy().reshape(-1, width)
    words = ~numbers & ~cells.str.to_lowercase().is_in(NO_NUMBER).to_numpy().reshape(-1, width)
    body = slice(len(full) // 2, None)
    numeric = numbers[body].sum(axis=0) > words[body].sum(axis=0)

    def is_header(i: int) -> bool:
        """Words stand above the numbers, or names that count up above cells that do not."""
        digits = [cell for cell, number in zip(head[full[i]], numbers[i], strict=False) if number]
        if not numeric.any() or 2 * words[i, numeric].sum() > numbers[i, numeric].sum():
            return True
        below = [cell for at in full[i + 1 : i + 9] for cell in head[at] if cell]
        named = words[i].any() or digits[:1] != ["0"] or not all(cell.isdigit() for cell in below)
        return (
            bool(below)
            and named
            and _counts_up(digits)
            and not any(_counts_up([c for c in head[at] if c.isdigit()]) for at in full[i + 1 : i + 2])
        )

    def is_title(i: int) -> bool:
        """A later row names the columns at least as fully, before any data."""
        for later in range(i + 1, min(len(full) - 1, i + 8)):
            if numeric.any() and words[later, numeric].all():
                return bool(filled[full[later]] > filled[full[i]] or full[later] > full[later - 1] + 1 or width == 1)
            if filled[full[later]] >= usual:
                break
        return False

    top = 0
    while is_header(top) and is_title(top):
        top += 1
    start, has_header = int(full[top]), is_header(top)
    if not has_header:
        # A short first row of numbers is data with gaps, not a title.
        start = next((at for at in range(start) if filled[at] and is_number(pl.Series(head[at][:1])).all()), start)
    width = max(_span(row) for row in head[start:])
    titles = [next(filter(None, row)) for row in head[:start] if any(row)]
    notices = (
        [
            notice(
                "rows_skipped",
                f"Skipped {len(titles)} title row(s) above the table, from {quoted(titles[0])}.",
            )
        ]
        if titles
        else []
    )
    names = [*head[start], *[""] * width][:width] if has_header else None
    first_row = start + has_header
    below = list(zip(head[first_row], numeric, strict=False)) if has_header and first_row + 1 < len(head) else []
    units = [
        cell
        for cell, is_numeric in below
        if is_numeric and _UNIT.fullmatch(cell) and (cell == "-" or cell.lower() not in NO_NUMBER)
    ]
    # In a single column, a word there is as likely a mistake.
    if width > 1 and units and len(units) == sum(bool(cell) for cell, _ in below):
        notices.append(notice("rows_skipped", f"Skipped the row of units below the header ({listed(units, 3)})."))
        first_row += 1
    return Layout(names, start, first_row, width, notices)


def _footer_rows(frame: pl.DataFrame, blank: pl.Series) -> int:
    """How many last rows are a total, or notes that stand apart in a single cell."""
    tail = frame.tail(min(MOST_FOOTER_ROWS, frame.height - 1)).rows()
    footer = 0
    for count, row in enumerate(reversed(tail), start=1):
        cells = [cell for cell in row if cell is not None and str(cell).strip()]
        label = cells[0].strip() if cells and isinstance(cells[0], str) else ""
        is_note = len(cells) == 1 and frame.width > 1 and bool(label) and not is_number(pl.Series([label])).all()
        is_total = _TOTAL.fullmatch(label) and (frame[:, row.index(cells[0])] == cells[0]).sum() == 1
        stands_apart = blank[-count - 1] or (" " in label and frame.width > 2) or label.startswith(("#", "```"))
        if is_total or (is_note and stands_apart):
            footer = count
        elif cells and not is_note:
            break
    return footer


def _is_blank(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()


def _drop_non_data(frame: pl.DataFrame, notices: list[Notice]) -> pl.DataFrame:
    blank = pl.repeat(value=True, n=frame.height, eager=True)
    for column in frame:
        blank &= _is_blank(column)
        if not blank.any():
            break
    require_size(frame.height - int(blank.sum()), 1)
    last = int((~blank).arg_true()[-1]) + 1
    frame, blank = frame.head(last), blank.head(last)
    if footer := _footer_rows(frame, blank):
        first = next(str(cell) for row in frame.tail(footer).rows() for cell in row if cell)
        notices.append(
            notice("rows_skipped", f"Skipped the total or note row(s) below the table, from {quoted(first)}.")
        )
        frame, blank = frame.head(-footer), blank.head(-footer)
    if blank.any():
        notices.append(
            notice("rows_skipped", f"Skipped {blank.sum()} blank row(s); the others are counted without them.")
        )
        return frame.filter(~blank)
    return frame


def rows_of_grid(
    frame: pl.DataFrame,
    layout: Layout,
    decimal: DecimalMark | None,
    *,
    shown: Iterable[DecimalMark] = (),
    dots_may_group: bool = False,
) -> Rows:
    """`frame` holds the cells from `layout.first_row` on. With a header it is a table, and else a matrix."""
    notices = list(layout.notices)
    frame = _drop_non_data(frame, notices)
    names = [*(layout.names or []), *[""] * frame.width]
    columns = [
        column.alias(name) for column, name in zip(frame, names, strict=False) if name or not _is_blank(column).all()
    ]
    if layout.names is None:
        columns = [column.alias(f"x{j}") for j, column in enumerate(columns)]
    table = typed_table(columns, decimal, shown=shown, dots_may_group=dots_may_group, notices=notices)
    if layout.names is not None:
        return table
    remedy = "A file without a header is a matrix of numbers: correct the cell, or add a header row."
    numbers = [
        to_numbers(c, table.decimal, remedy) if c.dtype == pl.String else c.cast(pl.Float64) for c in table.frame
    ]
    return pl.DataFrame(numbers).to_numpy(order="c")
