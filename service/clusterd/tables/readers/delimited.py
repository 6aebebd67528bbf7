"""CSV and its kin, whatever the separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from clusterd.core.arrays import Indices
from clusterd.errors import InvalidInputError, Notice, UnreadableError, notice, quoted
from clusterd.tables.cells import looks_grouped, marks_shown
from clusterd.tables.names import names_a_code
from clusterd.tables.originals import Original
from clusterd.tables.readers.dialect import Dialect, find_dialect, first_records, is_comment, records
from clusterd.tables.readers.grid import Grid, rows_of_grid
from clusterd.tables.readers.layout import Layout, find_layout, padded, span
from clusterd.tables.readers.options import Hints, Upload
from clusterd.tables.readers.text import as_utf8
from clusterd.tables.rows import DecimalMark, settled

Type = type[pl.DataType]
Types = Sequence[Type]

_PLAIN_DECIMAL = re.compile(r"-?\d*\.\d+(?:[eE][+-]?\d+)?")
_PLAIN_INTEGER = re.compile(r"-?[1-9]\d{0,17}|0")
# Polars unpacks whatever starts like zlib, gzip or zstd. Of their signatures, only these are valid UTF-8.
_LOOKS_PACKED = (b"x^", b"x\x01")


def _plain_type(name: str, cells: list[str], dots_are_decimal: bool) -> Type:
    """A number type for a column that starts out plain. Codes are equally long, and may have zeros later."""
    if all(map(_PLAIN_INTEGER.fullmatch, cells)):
        could_be_codes = len(set(map(len, cells))) <= 1 and not (cells and len(cells[0]) < 3)
        return pl.String if could_be_codes else pl.Int64
    is_plain = all(_PLAIN_DECIMAL.fullmatch(cell) or _PLAIN_INTEGER.fullmatch(cell) for cell in cells)
    return pl.Float64 if is_plain and dots_are_decimal and not names_a_code(name) else pl.String


def _dots_are_decimal(columns: list[list[str]], marks: set[DecimalMark], delimiter: str) -> bool:
    """As the first rows show, or else as is usual among commas."""
    if marks or delimiter != ",":
        return marks == {"."}
    return not any(looks_grouped(pl.Series(cells)) for cells in columns if any("." in cell for cell in cells))


def _parse(content: bytes, delimiter: str, skip_lines: int, types: Types) -> pl.DataFrame | None:
    schema = {f"column_{j}": dtype for j, dtype in enumerate(types)}
    if content.startswith(_LOOKS_PACKED):
        content, skip_lines = b"\n" + content, skip_lines + 1
    try:
        return pl.read_csv(
            content,
            has_header=False,
            separator=delimiter,
            skip_lines=skip_lines,
            schema=schema,
            missing_columns="insert",
            raise_if_empty=False,
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):  # it panics on a lone quote at the end
        return None


def _without_doubled_tabs(cells: list[str], width: int) -> list[str]:
    """Returns a row that is too long without its empty cells, if they alone make it so. People line up columns so."""
    filled = [cell for cell in cells if cell.strip()]
    return filled if len(filled) == width < len(cells) else cells


def _head(content: bytes, delimiter: str) -> list[tuple[list[str], int]]:
    """Returns the first records, without the comments and doubled tabs that would blur their layout."""
    head = first_records(content, delimiter)
    first = next(
        (at for at, (cells, _) in enumerate(head) if any(cell[-1:].isdigit() for cell in cells[1:])), len(head)
    )
    head[first + 1 :] = [([] if is_comment(cells, delimiter) else cells, line) for cells, line in head[first + 1 :]]
    if delimiter != "\t" or not (lengths := Counter(len(cells) for cells, _ in head if any(cells))):
        return head
    usual = lengths.most_common(1)[0][0]
    return [(_without_doubled_tabs(cells, usual), line) for cells, line in head]


def _parse_leniently(dialect: Dialect, skip_lines: int, width: int) -> pl.DataFrame:
    """For what a spreadsheet reads but the fast parser refuses: a quote inside a cell, or stray empty fields."""
    content, delimiter, rows = dialect.content, dialect.delimiter, []
    for cells, line in records(content, delimiter):
        if line > skip_lines:
            if len(cells) > width and is_comment(cells, delimiter):
                cells = [delimiter.join(cells)]
            cells = _without_doubled_tabs(cells, width) if delimiter == "\t" else cells
            if any(map(str.strip, cells[width:])):
                raise InvalidInputError(
                    "ragged_rows",
                    f"Rows differ in length: line {line + dialect.lines_above} has {len(cells)} fields, "
                    f"but the table has {width}. Quote cells that hold {delimiter!r}, or set delimiter.",
                    "delimiter",
                )
            if any(cell.count("\n") > 1 and delimiter in cell for cell in cells) and content.count(b'"') % 2:
                opens = line + dialect.lines_above - sum(cell.rstrip("\n").count("\n") for cell in cells)
                detail = f"A quote that opens in line {opens} is never closed. Close it, or double it."
                raise UnreadableError("invalid_csv", detail)
            rows.append([cell or None for cell in padded(cells, width)])
    return pl.DataFrame(rows, schema={f"column_{j}": pl.String for j in range(width)}, orient="row")


def _with_row_names(layout: Layout, header: list[str], body: list[list[str]]) -> Layout:
    """R writes no name for its column of row names, so its header is one field short."""
    short = all(len(row) == len(header) + 1 and row[0] for row in body) and any(row[-1] for row in body)
    return layout._replace(names=["", *header]) if short and len({row[0] for row in body}) == len(body) else layout


def _as_spelled(names: list[str], content: bytes, delimiter: str, top: int) -> list[str]:
    """Gives names back the spaces around them, which a database that loads the same file keeps."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    header: list[str] = next(islice(csv.reader(lines, delimiter=delimiter), top, None), [])
    spelled = {cell.strip(): cell for cell in header}
    return [name and spelled.get(name, name) for name in names]


def _parse_somehow(dialect: Dialect, skip_lines: int, types: Types, widest: Type) -> pl.DataFrame:
    """With the types that the first rows suggest, and with wider ones if later rows do not fit them."""
    widened = [widest if dtype == pl.Int64 else dtype for dtype in types]
    attempts: list[Types] = [types, widened, [pl.String] * len(types)]
    for attempt in dict.fromkeys(tuple(attempt) for attempt in attempts):
        if (frame := _parse(dialect.content, dialect.delimiter, skip_lines, attempt)) is not None:
            return frame
    return _parse_leniently(dialect, skip_lines, len(types))


def _swallowed_rows(frame: pl.DataFrame, delimiter: str) -> Iterator[Notice]:
    """A stray quote opens a cell that runs on to the next one. That is valid CSV, but seldom what was meant."""
    for column in frame.select(pl.col(pl.String)) if frame.width > 2 else []:
        cells = column.filter(column.str.contains("\n", literal=True))
        breaks, parts = (cells.str.count_matches(mark, literal=True) for mark in ("\n", delimiter))
        if lost := breaks.filter(parts >= breaks * (frame.width - 1)).sum():
            message = f"Quotes join {lost} line(s) that look like rows into single cells, as in {quoted(cells[0])}."
            yield notice("rows_joined", f"{message} If they are rows, remove or double the stray quotes.")


def _lines(frame: pl.DataFrame, first: int, *, has_quotes: bool) -> Indices:
    """Returns the line on which each row starts. A quoted cell may hold line breaks."""
    lines = np.arange(first, first + frame.height)
    for column in frame.select(pl.col(pl.String)) if has_quotes else []:
        if column.str.contains("\n", literal=True).any():
            lines[1:] += column.str.count_matches("\n", literal=True).fill_null(0).cum_sum().to_numpy()[:-1]
    return lines


def read_delimited(content: bytes, hints: Hints) -> Upload:
    """Reads delimited text. Its first rows decide the layout and the types, and one fast pass reads the rest."""
    dialect = find_dialect(as_utf8(content, hints.encoding), hints.delimiter)
    content, delimiter = dialect.content, dialect.delimiter
    head = _head(content, delimiter)
    layout = find_layout([cells for cells, _ in head])
    if dialect.n_comments:
        layout.notices.append(notice("rows_skipped", f"Skipped {dialect.n_comments} comment line(s) above the table."))
    header, body = head[layout.top][0], [cells for cells, _ in head[layout.first_row :] if any(cells)]
    if layout.names is not None:
        layout = layout._replace(names=_as_spelled(layout.names, content, delimiter, layout.top))
        layout = _with_row_names(layout, header, body)

    # Cells beyond the header are a row gone wrong, not a column.
    width = layout.width if layout.names is None or layout.names[0] == "" else max(len(header), span(layout.names))
    columns = [[row[j] for row in body if j < len(row) and row[j]] for j in range(width)]
    marks = marks_shown(pl.Series(list(chain.from_iterable(columns)), dtype=pl.String))
    dots_are_decimal = hints.decimal == "." if hints.decimal else _dots_are_decimal(columns, marks, delimiter)
    names = padded(layout.names or [], width)
    types = [_plain_type(name, cells, dots_are_decimal) for name, cells in zip(names, columns, strict=True)]

    skip_lines = head[layout.first_row - 1][1] if layout.first_row else 0
    frame = _parse_somehow(dialect, skip_lines, types, pl.Float64 if dots_are_decimal else pl.String)
    if has_quotes := pl.String in frame.dtypes and b'"' in content:
        layout.notices.extend(_swallowed_rows(frame, delimiter))
    decimal = settled(hints.decimal, "unclear" if delimiter == ";" else None)

    def as_they_came() -> Original:
        return Original.of_columns(_parse_somehow(dialect, skip_lines, [pl.String] * width, pl.String))

    grid = Grid(frame, _lines(frame, dialect.lines_above + skip_lines + 1, has_quotes=has_quotes), as_they_came)
    return rows_of_grid(grid, layout, decimal, marks if pl.Float64 in frame.dtypes else ())
