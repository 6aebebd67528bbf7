"""CSV and its kin, whatever the separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import polars as pl

from service.errors import InvalidInputError, UnreadableError
from service.tables.cells import marks_shown
from service.tables.readers.grid import HEAD_ROWS, Layout, find_layout, rows_of_grid
from service.tables.readers.text import as_utf8
from service.tables.readers.upload import Hints, Upload
from service.tables.rows import DecimalMark

# On a tie the earlier wins, because commas also stand inside numbers.
DELIMITERS = "\t;|,"
NO_DELIMITER = "\x1f"
HEAD_CELLS = 200_000
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?\r?\n')
_PLAIN_DECIMAL = re.compile(r"-?\d*\.\d+(?:[eE][+-]?\d+)?")
_PLAIN_INTEGER = re.compile(r"-?[1-9]\d{0,17}|0")
_PADDED_QUOTE = rb'(?m)(^|%b) *("(?:[^"]|"")*") *(?=%b|\r?$)'

csv.field_size_limit(2**24)


def _records(content: bytes, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each record's stripped cells, and the number of lines read so far."""
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for cells in reader:
            yield [cell.strip() for cell in cells], reader.line_num
    except csv.Error as error:
        raise UnreadableError("invalid_csv", f"Line {reader.line_num} is not CSV: {error}.") from None


def _head(content: bytes, delimiter: str) -> list[tuple[list[str], int]]:
    head, cells = [], 0
    for record in islice(_records(content, delimiter), HEAD_ROWS):
        head.append(record)
        cells += len(record[0])
        if cells > HEAD_CELLS and len(head) > 8:
            break
    return head


def _evenness(content: bytes, delimiter: str) -> float:
    """The share of the first rows that this delimiter cuts into one same number of cells, above one."""
    rows = [cells for cells, _ in _head(content, delimiter) if any(cells)]
    if not rows:
        return 0
    width, count = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0]
    # One name above numbers such as 1,5 is a column of decimal commas.
    decimal_commas = (
        delimiter == ","
        and len(rows[0]) == 1
        and all(len(row) <= 2 and row[-1].isdigit() and row[0].lstrip("-").isdigit() for row in rows[1:])
    )
    return 0 if width == 1 or decimal_commas else round(count / len(rows[len(rows) // 2 :]), 1)


def _dialect(content: bytes, asked: str | None) -> tuple[bytes, str]:
    """The text, in a form that the parser takes, and its delimiter."""
    if hint := _EXCEL_HINT.match(content):
        content, asked = content[hint.end() :], asked or hint[1].decode()
    if b"\n" not in content[: 2**20].rstrip():
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    delimiter = asked or max(NO_DELIMITER + DELIMITERS, key=lambda candidate: _evenness(content[: 2**22], candidate))
    if delimiter == " " or (
        delimiter == NO_DELIMITER
        and _evenness(content[: 2**22], " ") == 1
        and b" " in content.lstrip()[:4096].split(b"\n")[0].strip()
    ):
        return re.sub(rb"(?m)^ +| +(?=\r?$)|(?<= ) +", b"", content.replace(b"\t", b" ")), " "
    if re.search(b' "|" ', content[: 2**16]):
        content = re.sub(_PADDED_QUOTE % ((re.escape(delimiter.encode()),) * 2), rb"\1\2", content)
    return content, delimiter


def _plain_type(cells: list[str], dots_are_decimal: bool) -> type[pl.DataType]:
    """A number type for a column that starts out plain. Codes are equally long, and may have zeros later."""
    if all(map(_PLAIN_INTEGER.fullmatch, cells)):
        return pl.Int64 if len(set(map(len, cells))) > 1 or (cells and len(cells[0]) < 3) else pl.String
    plain = all(_PLAIN_DECIMAL.fullmatch(cell) or _PLAIN_INTEGER.fullmatch(cell) for cell in cells)
    return pl.Float64 if plain and dots_are_decimal else pl.String


def _parse(content: bytes, delimiter: str, skip_lines: int, types: Sequence[type[pl.DataType]]) -> pl.DataFrame | None:
    schema = {f"column_{j}": dtype for j, dtype in enumerate(types)}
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
    except pl.exceptions.PolarsError:
        return None


def _parse_leniently(content: bytes, delimiter: str, skip_lines: int, width: int) -> pl.DataFrame:
    """For what a spreadsheet reads but the fast parser refuses: a quote inside a cell, or stray empty fields."""
    rows = []
    for cells, line in _records(content, delimiter):
        if line > skip_lines:
            if any(cells[width:]):
                raise InvalidInputError(
                    "ragged_rows",
                    f"Rows differ in length: line {line} has {len(cells)} fields, but the table has {width}. "
                    f"Quote cells that hold {delimiter!r}, or set delimiter.",
                )
            if any(cell.count("\n") > 1 and delimiter in cell for cell in cells) and content.count(b'"') % 2:
                raise UnreadableError(
                    "invalid_csv", f"A quote that opens before line {line} is never closed. Close it, or double it."
                )
            rows.append([*cells, *[""] * width][:width])
    return pl.DataFrame(rows, schema={f"column_{j}": pl.String for j in range(width)}, orient="row")


def _with_row_names(layout: Layout, header: list[str], body: list[list[str]]) -> Layout:
    """R writes no name for its column of row names, so its header is one field short."""
    short = all(len(row) == len(header) + 1 and row[0] for row in body) and any(row[-1] for row in body)
    return layout._replace(names=["", *header]) if short and len({row[0] for row in body}) == len(body) else layout


def read_delimited(content: bytes, hints: Hints) -> Upload:
    content, delimiter = _dialect(as_utf8(content, hints.encoding), hints.delimiter)
    head = _head(content, delimiter)
    layout = find_layout([cells for cells, _ in head])
    body = [cells for cells, _ in head[layout.first_row :] if any(cells)]
    header = head[layout.top][0]
    skip_lines = head[layout.first_row - 1][1] if layout.first_row else 0
    if layout.names is not None:
        layout = _with_row_names(layout, header, body)
    # Cells beyond the header are a row gone wrong, not a column.
    width = layout.width if layout.names is None or layout.names[0] == "" else len(header)

    columns = [[row[j] for row in body if j < len(row) and row[j]] for j in range(width)]
    marks = marks_shown(pl.Series([cell for cells in columns for cell in cells], dtype=pl.String))
    dots_may_group = delimiter == ";"
    dots_are_decimal = hints.decimal == "." or (
        not hints.decimal and "," not in marks and (bool(marks) or not dots_may_group)
    )
    types = [_plain_type(cells, dots_are_decimal) for cells in columns]
    for attempt in (
        types,
        [pl.Float64 if t == pl.Int64 and dots_are_decimal else t for t in types],
        [pl.String] * width,
    ):
        if (frame := _parse(content, delimiter, skip_lines, attempt)) is not None:
            break
    else:
        frame = _parse_leniently(content, delimiter, skip_lines, width)
    shown: set[DecimalMark] = marks if pl.Float64 in frame.dtypes else set()
    return Upload(rows_of_grid(frame, layout, hints.decimal, shown=shown, dots_may_group=dots_may_group), {})
