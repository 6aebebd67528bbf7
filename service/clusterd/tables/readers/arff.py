"""Weka's ARFF, in which OpenML and many benchmark collections come."""

import re

import numpy as np
import polars as pl

from clusterd.errors import InvalidInputError, UnreadableError
from clusterd.tables.columns import typed_table
from clusterd.tables.lines import citing_lines, lines_of
from clusterd.tables.originals import Original
from clusterd.tables.readers.binary import too_large
from clusterd.tables.readers.options import Hints, Upload
from clusterd.tables.readers.text import as_utf8
from clusterd.tables.rows import require_size

ARFF_START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s*+%[^\n]*+)*+\s*+@relation\b")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{\s*({_QUOTED}|[^,}}]*))?")
_SPARSE_CELL = re.compile(rf"(\d{{1,9}})\s+({_QUOTED}|[^,}}]+)")


def _unquoted(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars().replace("?", None)
    if not cells.str.contains("""^['"]""").any():
        return cells
    return cells.str.replace("""^'(.*)'$|^"(.*)"$""", "${1}${2}").str.replace_all(r"""\\(['"\\%])""", "$1")


def _dense(row: str, defaults: list[str]) -> str:
    """Spells out a sparse row, such as {1 X, 3 Y}. What it leaves out is 0, or a category's first level."""
    cells = dict(enumerate(defaults)) | {int(at): cell for at, cell in _SPARSE_CELL.findall(row)}
    return ",".join(cells.values())


def read_arff(content: bytes, hints: Hints) -> Upload:
    """Reads the rows under the names of their attributes."""
    text = pl.Series(as_utf8(content, hints.encoding).decode().split("\n")).str.strip_chars()
    markers = text.str.contains(r"(?i)^@data\b").arg_true()
    if markers.is_empty():
        raise UnreadableError("invalid_file", "The ARFF file has no @data line. Send the whole file.")
    attributes = [found for line in text[: markers[0]] if (found := _ATTRIBUTE.match(line))]
    filled = ((text != "") & ~text.str.starts_with("%")).arg_true()
    positions = filled.filter(filled > markers[0])
    require_size(len(positions), len(attributes))

    rows = text.gather(positions)
    if rows.str.starts_with("{").any():
        if 8 * len(rows) * len(attributes) > hints.max_bytes:
            raise too_large("The sparse table, once filled in,", hints.max_bytes)
        defaults = [attribute[2] or "0" for attribute in attributes]
        rows = pl.Series([_dense(row, defaults) if row.startswith("{") else row for row in rows])

    is_spaced = len(attributes) > 1 and not rows.str.contains(",", literal=True).any()
    cells = rows.str.extract_all(_QUOTED + (r"|\S+" if is_spaced else r"|[^,\s][^,]*"))
    if len(ragged := (cells.list.len() != len(attributes)).arg_true()):
        raise InvalidInputError(
            "ragged_rows",
            f"Rows differ in length: line {positions[ragged[0]] + 1} has {len(cells[ragged[0]])} values, but there are "
            f"{len(attributes)} attributes. Write ? for a missing value, and quote one that holds a comma.",
        )

    names = _unquoted(pl.Series([attribute[1] for attribute in attributes])).fill_null("?")
    columns = [_unquoted(cells.list.get(at)).alias(name) for at, name in enumerate(names)]
    lines = lines_of(positions.to_numpy().astype(np.intp) + 1)
    with citing_lines([(len(rows), lines)]):
        table = typed_table(columns, ".")
    return Upload(table, {}, lines, lambda: Original.of_columns(columns).with_numbers_of(table))
