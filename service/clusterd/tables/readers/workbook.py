"""Excel and OpenDocument workbooks."""

import datetime
import io
import zipfile
from functools import partial

import fastexcel
import numpy as np
import polars as pl

from clusterd.errors import InvalidInputError, UnreadableError, listed, notice, quoted
from clusterd.tables.cells import holds_codes, is_number, looks_numeric
from clusterd.tables.originals import Original, plain_numbers
from clusterd.tables.readers.binary import require_unpacked_within, too_large
from clusterd.tables.readers.grid import Grid, rows_of_grid
from clusterd.tables.readers.layout import HEAD_ROWS, find_layout
from clusterd.tables.readers.merged_cells import fill_merged
from clusterd.tables.readers.options import Hints, Upload
from clusterd.tables.rows import name_key
from clusterd.tables.writers import row_ids

# The day on which a time of day stands, in a cell that has no date.
NO_DAY = datetime.date(1899, 12, 31)


def _head(book: fastexcel.ExcelReader, sheet: str) -> tuple[pl.DataFrame, int]:
    """The first rows as text, and the number of all rows."""
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    return pl.DataFrame(loaded).select(pl.all().str.strip_chars().fill_null("")), loaded.total_height


def _count_numbers(head: pl.DataFrame, height: int) -> float:
    return sum(float(is_number(column).sum()) for column in head) * height / max(head.height, 1)


def _choose(book: fastexcel.ExcelReader, asked: str | int | None) -> tuple[str, pl.DataFrame]:
    """The sheet that was asked for, or the one with the most numbers: the others describe or sum it up."""
    names = book.sheet_names
    if asked is not None:
        by_name = [name for name in names if name_key(name) == name_key(str(asked))]
        names = by_name or [name for position, name in enumerate(names) if str(position) == str(asked)]
        if not names:
            raise InvalidInputError(
                "unknown_sheet", f"There is no sheet {quoted(asked)}. The sheets are {listed(book.sheet_names)}."
            )
    heads = {name: _head(book, name) for name in names}
    best = max(heads, key=lambda name: (_count_numbers(*heads[name]), heads[name][1]))
    return best, heads[best][0]


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(value=False)
    return numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)


def _body(book: fastexcel.ExcelReader, content: bytes, sheet: str, first_row: int) -> pl.DataFrame:
    """Types come from all rows, so that a word among numbers makes the column text instead of becoming null."""
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=first_row, schema_sample_rows=None)
    body = pl.DataFrame(loaded := load())
    # fastexcel writes the numbers of such a column with nine decimals.
    if mixed := [column for column in body if column.dtype == pl.String and looks_numeric(column)]:
        numbers = pl.DataFrame(load(dtypes="float"))
        body = body.with_columns(_unrounded(column, numbers[column.name]) for column in mixed)
    return fill_merged(body, content, sheet, first_row, [column.absolute_index for column in loaded.selected_columns])


def _as_shown(column: pl.Series) -> pl.Series:
    """Returns whole numbers, days and times of day as such. A workbook holds them all as fractions."""
    if column.dtype != pl.Datetime:
        return row_ids(column)
    if (column.dt.date() == NO_DAY).all():
        return column.dt.time()
    return column.dt.date() if (column.dt.time() == datetime.time()).all() else column


def _as_they_came(book: fastexcel.ExcelReader, sheet: str, first_row: int, body: pl.DataFrame) -> Original:
    """Returns the sheet's cells with the words, such as N/A, that loading takes for gaps among numbers or dates."""
    texts = pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=first_row, dtypes="string"))
    columns, values = [], {}
    for column, text in zip(map(_as_shown, body), texts, strict=True):
        if (column.is_null() & text.is_not_null()).any():
            values[column.name] = column
            column = column.cast(pl.String).fill_null(text)
        elif column.dtype == pl.String and looks_numeric(column) and not holds_codes(column):
            numbers = column.cast(pl.Float64, strict=False)
            # With no word among them, the digits were typed as text.
            if numbers.count() < column.count() and plain_numbers(column, numbers) is not None:
                values[column.name] = numbers
        columns.append(column)
    return Original(pl.DataFrame(columns), body.columns, values)


def _require_unpackable(content: bytes, max_bytes: int) -> None:
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise too_large("The workbook, once unpacked,", max_bytes)


def read_workbook(content: bytes, hints: Hints) -> Upload:
    """Reads the table on one sheet."""
    try:
        _require_unpackable(content, hints.max_bytes)
        book = fastexcel.read_excel(content)
        sheet, head = _choose(book, hints.sheet)
        layout = find_layout(head.rows())
        body = _body(book, content, sheet, layout.first_row)
    except fastexcel.UnsupportedColumnTypeCombinationError:
        detail = "A column of the sheet mixes durations or times with other cells. Make it one kind, or save as CSV."
        raise InvalidInputError("invalid_data", detail) from None
    except (fastexcel.FastExcelError, zipfile.BadZipFile, pl.exceptions.PanicException):
        raise UnreadableError(
            "invalid_file",
            "The body is not a whole workbook. Save it as .xlsx, without a password, and send it as a form's file.",
        ) from None

    require_unpacked_within(body, "The workbook", hints.max_bytes)
    if hints.sheet is None and len(book.sheet_names) > 1:
        message = f"Read sheet {quoted(sheet)} of {listed(book.sheet_names)}. Set sheet to read another."
        layout.notices.append(notice("sheet_chosen", message))

    lines = np.arange(body.height) + layout.first_row + 1
    grid = Grid(body, lines, partial(_as_they_came, book, sheet, layout.first_row, body), in_sheet=True)
    return rows_of_grid(grid, layout, hints.decimal)
