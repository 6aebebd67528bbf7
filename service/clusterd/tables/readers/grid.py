"""Takes the rows out of a grid of cells, without the blank rows, totals and notes that people put among them."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Indices
from clusterd.errors import Notice, notice, quoted
from clusterd.tables.cells import is_number, to_numbers
from clusterd.tables.columns import typed_table
from clusterd.tables.lines import citing_lines, lines_of
from clusterd.tables.originals import Original, plain_numbers
from clusterd.tables.readers.layout import Layout, padded
from clusterd.tables.readers.options import Upload
from clusterd.tables.rows import Decimal, DecimalMark, Table, matrix_names, require_size

MOST_FOOTER_ROWS = 10
# Fewer rows could add up to the next by chance.
FEWEST_SUMMED = 5
_TOTAL = re.compile(
    r"(?i)((grand )?(totals?|totale|totaal)( g[eé]n?[eé]?rale?)?"
    r"|sum|summe|gesamt\w*|average|mean|合计|总计|总和|平均值?)\s*[:：]?"
)
_SUBTOTAL = r"(?i)^\s*(?:sub-?total|sous-total|zwischensumme|小计)\b"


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


def _data_rows(frame: pl.DataFrame, notices: list[Notice]) -> Indices:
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
    unwanted = {"blank": blank}
    if frame.dtypes[0] == pl.String:
        unwanted["subtotal"] = frame[:, 0].str.contains(_SUBTOTAL).fill_null(value=False)
    dropped = {kind: rows for kind, rows in unwanted.items() if rows.any()}
    for kind, rows in dropped.items():
        message = f"Skipped {rows.sum()} {kind} row(s); the others are counted without them."
        notices.append(notice("rows_skipped", message))
    return np.flatnonzero(~np.logical_or.reduce([rows.to_numpy() for rows in unwanted.values()]))


def _without_sums(table: Table) -> Table:
    """A last row that has no label, and adds up the columns above it, is a total."""
    frame = table.frame
    if frame.height <= FEWEST_SUMMED or None not in (last := frame.row(-1)):
        return table
    numbers = [(column, cell) for column, cell in zip(frame, last, strict=True) if cell and column.dtype.is_numeric()]
    if not numbers or not all(math.isclose(column.sum(), 2 * cell, rel_tol=1e-6) for column, cell in numbers):
        return table
    if any(column.count() <= FEWEST_SUMMED or column.head(-1).n_unique() <= 2 for column, _ in numbers):
        return table
    skipped = notice("rows_skipped", "Skipped the last row, which is the total of the others.")
    return Table(frame.head(-1), table.decimal, (*table.notices, skipped))


class Grid(NamedTuple):
    """The cells of a file or a sheet, from its layout's `first_row` on."""

    cells: pl.DataFrame
    lines: Indices  # on which each row starts
    as_they_came: Callable[[], Original]  # the same cells, with nothing parsed
    in_sheet: bool = False


def _original(grid: Grid, kept: Indices, headers: dict[str, str], table: Table) -> Original:
    """Returns the kept rows of the columns that have `headers`. A text file's plain numbers are those of its table."""
    whole = grid.as_they_came()
    original = Original.of_columns(whole.frame[name][kept].alias(header) for name, header in headers.items())
    values: dict[str, pl.Series | None] = {}
    for source, text in zip(headers, original.frame, strict=True):
        typed = table.frame.get_column(text.name, default=None)
        if source in whole.values:
            values[text.name] = whole.values[source][kept]
        elif not grid.in_sheet and typed is not None and typed.dtype.is_numeric():
            values[text.name] = plain_numbers(text, typed)
    return replace(original, values={name: cells for name, cells in values.items() if cells is not None})


def rows_of_grid(grid: Grid, layout: Layout, decimal: Decimal, shown: Iterable[DecimalMark] = ()) -> Upload:
    """Reads a grid as a table if it has a header, and else as a matrix."""
    notices = list(layout.notices)
    kept = _data_rows(grid.cells, notices)
    require_size(len(kept), grid.cells.width)
    frame = grid.cells.head(len(kept)) if kept[-1] == len(kept) - 1 else grid.cells[kept]
    named = zip(frame, padded(layout.names or [], frame.width), strict=True)
    headers = {column.name: name for column, name in named if name or not _is_blank(column).all()}
    if layout.names is None:
        headers = dict(zip(headers, matrix_names(len(headers)), strict=True))

    lines = lines_of(grid.lines[kept], in_sheet=grid.in_sheet)
    with citing_lines([(len(kept), lines)]):
        table = typed_table([frame[name].alias(header) for name, header in headers.items()], decimal, shown, notices)
        if layout.names is not None:
            table = _without_sums(table)
            return Upload(table, {}, lines, lambda: _original(grid, kept[: len(table)], headers, table))
        remedy = "A file without a header is a matrix of numbers: correct the cell, or add a header row."
        numbers = [to_numbers(c, table.decimal, remedy) if c.dtype == pl.String else c for c in table.frame]
    matrix = pl.DataFrame(numbers).cast(pl.Float64).to_numpy(order="c")
    return Upload(matrix, {}, lines, lambda: _original(grid, kept, headers, table))
