"""The two kinds of rows: a matrix is geometry, and a table has named columns in their own units."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from clusterd.core.arrays import MAX_VALUE, Floats, Indices
from clusterd.errors import InvalidInputError, Notice, quoted

MAX_COLUMNS = 65_536
FEW_CELLS = 256  # Python checks these quicker than NumPy can start to
MAX_SINGLE = float(np.finfo(np.float32).max)
# The column of row names that R, pandas and JSON's `index` supply without a name.
ROW_NAMES = "(index)"

DecimalMark = Literal[".", ","]
# What is known of a file's decimal mark. Where nothing is, dots are decimal; "unclear" is for a file that comes
# from a place where 1.234 may be over a thousand.
Decimal = DecimalMark | Literal["unclear"] | None


@dataclass(frozen=True)
class Table:
    """Columns are Int64, Float64 or String; a missing cell is null. Their names are spelled as they came."""

    frame: pl.DataFrame
    decimal: Decimal = None
    notices: tuple[Notice, ...] = ()  # what reading left out

    def __len__(self) -> int:
        return self.frame.height


# A matrix is float32 or float64, with NaN for a missing cell. A flat one is a single feature, or a single row.
Rows = Floats | Table


def settled(*known: Decimal) -> Decimal:
    """Returns the first that is a decimal mark, or else whatever doubt there is."""
    marks = [decimal for decimal in known if decimal in (".", ",")]
    return marks[0] if marks else next(filter(None, known), None)


def name_key(name: str) -> str:
    """Returns the form in which names and levels match, whatever their case, spacing, Unicode form or full stop."""
    return re.sub(r"(\w)\.$", r"\1", " ".join(unicodedata.normalize("NFKC", name).split()).lower())


def tidy_name(header: str) -> str:
    """Returns a column's name as replies show it: on one line, with single spaces."""
    return " ".join(header.split())


def matrix_names(d: int) -> list[str]:
    """Returns the names that options use for a matrix's columns."""
    return [f"x{j}" for j in range(d)]


def as_columns(matrix: Floats) -> Floats:
    """Returns a matrix with two axes, so that a flat list is one column."""
    return matrix.reshape(len(matrix), -1)


def column_names(rows: Rows) -> list[str]:
    """Returns a table's names, or those made up for a matrix."""
    return rows.frame.columns if isinstance(rows, Table) else matrix_names(as_columns(rows).shape[1])


def as_table(rows: Rows, names: Sequence[str] | None = None) -> Table:
    """Returns the rows as a table, naming a matrix's columns."""
    if isinstance(rows, Table):
        return rows
    frame = pl.DataFrame(as_columns(rows).astype(np.float64), schema=names or column_names(rows), orient="row")
    return Table(frame.fill_nan(None))


def take(rows: Rows, which: Indices) -> Rows:
    """Returns the rows at these positions."""
    return Table(rows.frame[which], rows.decimal) if isinstance(rows, Table) else rows.take(which, axis=0)


def unique_names(names: Iterable[str]) -> list[str]:
    """Makes up blank names and numbers repeated ones, so that no column hides another."""
    seen: Counter[str] = Counter()
    result = []
    for position, raw in enumerate(names):
        name = base = raw if raw.strip() else (f"column {position + 1}" if position else ROW_NAMES)
        while seen[name_key(name)]:
            seen[name_key(base)] += 1
            name = f"{tidy_name(base)} ({seen[name_key(base)]})"
        seen[name_key(name)] += 1
        result.append(name)
    return result


def place(row: int, column: int | str) -> str:
    """Returns the words that point an error to a cell."""
    return f"row {row}, column {quoted(tidy_name(column)) if isinstance(column, str) else column} (rows count from 0)"


def require_size(n: int, d: int) -> None:
    """Refuses rows that are empty, or too wide."""
    if not n or not d:
        raise InvalidInputError(
            "no_rows", f"There are no {'columns' if n else 'rows'} to read. Send at least one row of numbers."
        )
    if d > MAX_COLUMNS:
        raise InvalidInputError(
            "too_many_columns", f"There are {d} columns; the limit is {MAX_COLUMNS}. Are rows and columns swapped?"
        )


def bad_number(value: float, where: str) -> InvalidInputError:
    """Returns the refusal of an infinite or missing value."""
    if np.isinf(value):
        return InvalidInputError("non_finite_value", f"The value at {where} is infinite. Send finite numbers.")
    return InvalidInputError(
        "values_too_large", f"Values too large: {value:.3g} at {where} is past {MAX_VALUE:.0e}. Scale the column down."
    )


def has_gaps(matrix: Floats) -> bool:
    """Tells whether a matrix has a missing cell."""
    return math.isnan(sum(matrix.ravel().tolist()) if matrix.size <= FEW_CELLS else matrix.max())


def require_finite(matrix: Floats, *, takes_missing: bool = True) -> None:
    """Refuses a cell that cannot be clustered. `takes_missing` says whether the request has the option `missing`."""
    if matrix.size <= FEW_CELLS and math.hypot(*matrix.ravel().tolist()) <= MAX_VALUE:
        return
    limit = MAX_VALUE if matrix.itemsize == 8 else MAX_SINGLE
    if not (matrix.max() <= limit and matrix.min() >= -limit):
        cells = as_columns(matrix)
        row, column = divmod(int(np.argmin(np.abs(cells) <= limit)), cells.shape[1])
        if not np.isnan(cells[row, column]):
            raise bad_number(cells[row, column], place(row, column))
        detail = f"Missing value at {place(row, column)}. Fill it in"
        if takes_missing:
            raise InvalidInputError(
                "missing_value", f"{detail}, name the columns, or set missing to impute or drop.", "missing"
            )
        raise InvalidInputError("missing_value", f"{detail}, or name the columns.")
