"""Takes the rows out of a grid of cells, without the blank rows, comments, totals and notes that stand among them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Indices, Mask
from clusterd.errors import Notice, listed, notice, quoted
from clusterd.tables.cells import NO_NUMBER, is_number, looks_numeric, probe, to_numbers, without
from clusterd.tables.columns import typed_table
from clusterd.tables.lines import citing_lines, lines_of
from clusterd.tables.originals import Original
from clusterd.tables.readers.layout import Layout, padded
from clusterd.tables.readers.options import Upload
from clusterd.tables.readers.totals import find_totals
from clusterd.tables.rows import Decimal, DecimalMark, Table, matrix_names, require_size

MOST_NOTE_ROWS = 10


class Grid(NamedTuple):
    """The cells of a file or a sheet, from its layout's `first_row` on."""

    cells: pl.DataFrame
    lines: Indices  # on which each row starts
    as_they_came: Callable[[], Original]  # the same cells, with nothing parsed
    in_sheet: bool = False


def _blank_rows(columns: Iterable[pl.Series], n: int) -> Mask:
    blank = np.ones(n, bool)
    for column in columns:
        is_blank = column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
        blank &= is_blank.to_numpy()
        if not blank.any():
            break
    return blank


def _comment_rows(frame: pl.DataFrame) -> Mask:
    """Marks the rows that start with #, unless that is how the first column writes its values, as in #1001."""
    first = frame.to_series()
    if first.dtype != pl.String or not (hashed := first.str.starts_with("#")).any():
        return np.zeros(frame.height, bool)
    is_alone = _blank_rows(frame[:, 1:], frame.height) & (frame.width > 1)
    is_spaced = first.str.contains(r"^#+(?:\s|$)").fill_null(value=False).to_numpy()
    marked = without(first, NO_NUMBER).str.starts_with("#").fill_null(value=False).to_numpy()
    comments: Mask = marked & (is_alone | (is_spaced & looks_numeric(first.filter(~hashed))))
    return comments if comments.sum() == marked.sum() else comments & is_spaced


def _note_rows(frame: pl.DataFrame, rows: Indices) -> Indices:
    """Returns the last of these rows, if they are notes that stand apart in a single cell."""
    notes = 0
    for count in range(1, min(MOST_NOTE_ROWS + 1, len(rows)) if frame.width > 1 else 0):
        cells = [cell for cell in frame.row(int(rows[-count])) if cell is not None and str(cell).strip()]
        if len(cells) > 1 or not isinstance(note := cells[0], str) or is_number(pl.Series([note])).all():
            break
        is_below_gap = rows[-count] > rows[-count - 1] + 1
        if is_below_gap or (" " in note.strip() and frame.width > 2) or note.startswith("```"):
            notes = count
    return rows[len(rows) - notes :]


def _data_rows(frame: pl.DataFrame, notices: list[Notice]) -> Indices:
    blank, comments = _blank_rows(frame, frame.height), _comment_rows(frame)
    rows = np.flatnonzero(~(blank | comments))
    require_size(len(rows), 1)
    if len(notes := _note_rows(frame, rows)):
        first = next(filter(None, frame.row(int(notes[0]))))
        notices.append(notice("rows_skipped", f"Skipped the note row(s) below the table, from {quoted(first)}."))
        rows = rows[: -len(notes)]

    for kind, count in {"blank": np.count_nonzero(blank[: rows[-1]]), "comment": np.count_nonzero(comments)}.items():
        if count:
            notices.append(
                notice("rows_skipped", f"Skipped {count} {kind} row(s); the others are counted without them.")
            )
    return rows


def _merged(notices: list[Notice]) -> list[Notice]:
    """Returns one notice for each code, so that all that was skipped is told in one."""
    codes = dict.fromkeys(one["code"] for one in notices)
    return [notice(code, " ".join(one["message"] for one in notices if one["code"] == code)) for code in codes]


def _holds_words(column: pl.Series) -> bool:
    if column.dtype != pl.String or looks_numeric(column, with_units=False):
        return False
    return without(probe(column), NO_NUMBER).count() > 0


def _original(grid: Grid, rows: Indices, headers: dict[str, str], table: Table) -> Original:
    """Returns these rows of the columns that have `headers`."""
    whole = grid.as_they_came()
    original = Original.of_columns(whole.frame[name][rows].alias(header) for name, header in headers.items())
    if not grid.in_sheet:
        return original.with_numbers_of(table)
    names = zip(headers, original.frame.columns, strict=True)
    return replace(original, values={name: whole.values[old][rows] for old, name in names if old in whole.values})


def _typed(
    grid: Grid, rows: Indices, names: list[str] | None, decimal: Decimal, shown: Iterable[DecimalMark]
) -> tuple[Table, dict[str, str]]:
    """Returns these rows as a table, and the header of each column of the grid that it holds."""
    require_size(len(rows), grid.cells.width)
    frame = grid.cells.head(len(rows)) if rows[-1] == len(rows) - 1 else grid.cells[rows]
    named = zip(frame, padded(names or [], frame.width), strict=True)
    headers = {column.name: name for column, name in named if name or not _blank_rows([column], len(rows)).all()}
    if names is None:
        headers = dict(zip(headers, matrix_names(len(headers)), strict=True))
    with citing_lines([(len(rows), lines_of(grid.lines[rows], in_sheet=grid.in_sheet))]):
        return typed_table([frame[name].alias(header) for name, header in headers.items()], decimal, shown), headers


def rows_of_grid(grid: Grid, layout: Layout, decimal: Decimal, shown: Iterable[DecimalMark] = ()) -> Upload:
    """Reads a grid as a table if it has a header or a column of text, and else as a matrix."""
    require_size(*grid.cells.shape)
    notices = list(layout.notices)
    rows = _data_rows(grid.cells, notices)
    table, headers = _typed(grid, rows, layout.names, decimal, shown)

    is_geometry = layout.names is None and pl.String not in table.frame.dtypes
    if not is_geometry and (totals := find_totals(table.frame, grid.lines[rows])).any():
        where = f"{'row' if grid.in_sheet else 'line'} {listed(grid.lines[rows[totals]].tolist())}"
        notices.append(notice("rows_skipped", f"Skipped {totals.sum()} row(s) of totals or subtotals, at {where}."))
        rows = rows[~totals]
        table, headers = _typed(grid, rows, layout.names, decimal, shown)  # a label may have stood among numbers

    lines = lines_of(grid.lines[rows], in_sheet=grid.in_sheet)
    found = Upload(None, {}, lines, lambda: _original(grid, rows, headers, table))
    if layout.names is None and any(map(_holds_words, table.frame)):
        message = "The first row reads like the others, so it is data, and the columns are named x0, x1 and so on."
        notices.append(notice("no_header", message))
    elif layout.names is None:
        with citing_lines([(len(rows), lines)]):
            numbers = [to_numbers(c, table.decimal) if c.dtype == pl.String else c for c in table.frame]
        return found._replace(rows=pl.DataFrame(numbers).cast(pl.Float64).to_numpy(order="c"))
    return found._replace(rows=replace(table, notices=(*_merged(notices), *table.notices)))
