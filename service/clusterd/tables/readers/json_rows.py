"""JSON: a matrix, records, columns, or lines of records; alone, or under `data` beside the options."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pydantic_core
import simdjson

from clusterd.core.arrays import MAX_VALUE, Floats
from clusterd.errors import InvalidInputError, UnreadableError, quoted
from clusterd.tables.columns import typed_table
from clusterd.tables.lines import citing_lines, lines_of
from clusterd.tables.originals import Original
from clusterd.tables.readers.options import Hints, Upload
from clusterd.tables.rows import ROW_NAMES, bad_number, place, require_size

BULK_BYTES = 4096
_MATRIX_START = re.compile(rb'"data"\s*:\s*\[[\s\[]*[\d-]')
_NUMBERS_AND_SPACE = b"0123456789+-.eE \t\r\n"
_NUMBER_TYPES = {int, float, type(None)}
_KINDS = {str: "text", bool: "a boolean", list: "a list", dict: "an object"}
# Records with keys of their own would make a table that is nearly all gaps, and far larger than the body.
MOST_CELLS_PER_VALUE = 50


def _in_bulk(content: bytes) -> dict[str, Any] | None:
    """The document, with a clean matrix under `data` as an array, at no Python object per number. Else None."""
    try:
        document = simdjson.Parser().parse(content)
        rows = document["data"] if isinstance(document, simdjson.Object) else None
        if not isinstance(rows, simdjson.Array):
            return None
        cells, first = np.frombuffer(rows.as_buffer(of_type="d")), rows[0]
    except (ValueError, TypeError, KeyError, IndexError, RuntimeError):
        return None
    shape = (len(cells) // max(len(first), 1), len(first)) if isinstance(first, simdjson.Array) else (len(cells),)
    # as_buffer flattens ragged and nested rows silently. What is left without the numbers shows the true shape.
    row = b"[" + b"," * (shape[1] - 1) + b"]" if len(shape) == 2 else b""
    skeleton = content.translate(None, _NUMBERS_AND_SPACE).split(b'"data":')
    if (
        len(skeleton) != 2
        or np.prod(shape) != len(cells)
        or not skeleton[1].startswith(b"[" + (row + b",") * (shape[0] - 1) + row + b"]")
    ):
        return None
    assert isinstance(document, simdjson.Object)
    return {key: cells.reshape(shape) if key == "data" else _plain(document[key]) for key in document}


def _plain(value: object) -> object:
    if isinstance(value, simdjson.Array):
        return value.as_list()
    return value.as_dict() if isinstance(value, simdjson.Object) else value


def parse(content: bytes) -> Any:
    """Parses JSON. NaN, infinities and integers of any size pass, so that a cell with one can be named."""
    try:
        may_be_bulk = len(content) > BULK_BYTES and _MATRIX_START.search(content)
        return (may_be_bulk and _in_bulk(content)) or pydantic_core.from_json(content, cache_strings="keys")
    except ValueError as error:
        raise UnreadableError("invalid_json", f"The body is not valid JSON: {error}.") from None


def _require_even(rows: Sequence[Any], width: int, measure: str = "row 0 has") -> None:
    if set(map(type, rows)) != {list} or set(map(len, rows)) != {width}:
        at, row = next((at, row) for at, row in enumerate(rows) if type(row) is not list or len(row) != width)
        has = f"has {len(row)} values" if type(row) is list else "is not a list"
        raise InvalidInputError(
            "ragged_rows", f"Rows differ in length: row {at} {has}, but {measure} {width} (rows count from 0)."
        )


def _doubles(cells: list[Any], width: int) -> Floats:
    try:
        return np.array(cells, np.float64)
    except OverflowError:
        at = next(at for at, cell in enumerate(cells) if cell and abs(cell) > MAX_VALUE)
        raise bad_number(np.inf, place(*divmod(at, width))) from None


def _matrix(data: list[Any]) -> Floats:
    flat = type(data[0]) is not list
    width = 1 if flat else len(data[0])
    if not flat:
        _require_even(data, width)
    require_size(len(data), width)
    cells = data if flat else list(chain.from_iterable(data))
    if not _NUMBER_TYPES.issuperset(map(type, cells)):
        at, kind = next((at, type(cell)) for at, cell in enumerate(cells) if type(cell) not in _NUMBER_TYPES)
        raise InvalidInputError(
            "non_numeric_value",
            f"Non-numeric value at {place(*divmod(at, width))}: it is {_KINDS[kind]}. "
            "A matrix holds numbers only; name the columns to use text and booleans.",
        )
    numbers = _doubles(cells, width)
    return numbers if flat else numbers.reshape(-1, width)


def _column(name: str, cells: Sequence[Any] | Floats) -> pl.Series:
    if isinstance(cells, np.ndarray):
        return pl.Series(name, cells)
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {list} and _NUMBER_TYPES.issuperset(map(type, chain.from_iterable(filter(None, cells)))):
        return pl.Series(name, cells, pl.List(pl.Float64), strict=False)
    if kinds & {list, dict}:
        at = next(at for at, cell in enumerate(cells) if type(cell) in (list, dict))
        raise InvalidInputError(
            "nested_value", f"The value at {place(at, name)} is {_KINDS[type(cells[at])]}. Flatten it."
        )
    if kinds <= {int, float}:
        try:
            return pl.Series(name, cells, pl.Int64 if kinds == {int} else pl.Float64)
        except (OverflowError, TypeError):
            pass  # integers too long for either type are kept as their digits
    return pl.Series(
        name, [cell if cell is None or type(cell) is str else json.dumps(cell) for cell in cells], pl.String
    )


def _by_record(records: list[Any]) -> dict[str, list[Any]]:
    if set(map(type, records)) != {dict}:
        at = next(at for at, record in enumerate(records) if type(record) is not dict)
        raise InvalidInputError(
            "ragged_rows", f"Row {at} is not a record, but row 0 is (rows count from 0). Send one kind of row."
        )
    names = dict.fromkeys(chain.from_iterable(records))
    require_size(len(records), len(names))
    if len(records) * len(names) > max(10**6, MOST_CELLS_PER_VALUE * sum(map(len, records))):
        raise InvalidInputError(
            "ragged_rows", f"The records have {len(names)} keys between them but share few. Use the same keys in each."
        )
    return {name: [record.get(name) for record in records] for name in names}


def _by_column(columns: dict[str, Any]) -> dict[str, list[Any]]:
    if len({tuple(cells) for cells in columns.values() if type(cells) is dict}) > 1:
        raise InvalidInputError("ragged_rows", "The columns' objects differ in their keys. Give each the same rows.")
    lists = {name: list(cells.values()) if type(cells) is dict else cells for name, cells in columns.items()}
    if not any(type(cells) is list for cells in lists.values()):
        return _by_record([columns])
    first = next(iter(lists))
    for name, cells in lists.items():
        if type(cells) is not list or len(cells) != len(lists[first]):
            raise InvalidInputError(
                "ragged_rows", f"Column {quoted(name)} is not a list as long as the others. Give each one value a row."
            )
    return lists


def _original(columns: list[pl.Series], cells: Sequence[Sequence[Any]]) -> Original:
    """Returns the columns with the booleans that they spell as text, and the numbers that stand among text."""
    original, values = Original.of_columns(columns), {}
    for column, its_cells in zip(original.frame, cells, strict=True):
        kinds = set(map(type, its_cells)) - {type(None)}
        if kinds == {bool}:
            values[column.name] = pl.Series(its_cells, dtype=pl.Boolean)
        elif column.dtype == pl.String and kinds - {str}:
            numbers = [cell if type(cell) in (int, float) and abs(cell) < 10**15 else None for cell in its_cells]
            values[column.name] = pl.Series(numbers, dtype=pl.Float64, strict=False)
    return replace(original, values=values)


def _table(named: Iterable[tuple[str, Sequence[Any]]], index: object, hints: Hints) -> Upload:
    names, cells = map(list, zip(*named, strict=True))
    if index is not None:
        if type(index) is not list or len(index) != len(cells[0]):
            raise InvalidInputError("invalid_option", "index must be a list with one id for each row.")
        names, cells = [ROW_NAMES, *names], [index, *cells]
    columns = list(map(_column, names, cells))
    return Upload(typed_table(columns, hints.decimal), {}, original=lambda: _original(columns, cells))


def _rows_of(data: object, names: object, index: object, hints: Hints) -> Upload:
    if not isinstance(data, list | dict | np.ndarray):
        raise InvalidInputError(
            "invalid_data", "data must be a list of rows, a list of records or an object of columns."
        )
    require_size(len(data), data[0].size if isinstance(data, np.ndarray) else 1)
    if isinstance(data, dict) or type(data[0]) is dict:
        if names is not None:
            raise InvalidInputError(
                "invalid_option",
                "columns names a matrix's columns, but this data has names. Use features to choose among them.",
            )
        by_name = _by_column(data) if isinstance(data, dict) else _by_record(list(data))
        return _table(by_name.items(), index, hints)
    if names is None:
        if index is not None:
            raise InvalidInputError("invalid_option", "index goes with columns: a matrix without names has no row ids.")
        return Upload(data if isinstance(data, np.ndarray) else _matrix(data), {})
    if type(names) is not list or not {str, int}.issuperset(map(type, names)):
        raise InvalidInputError("invalid_option", "columns must be a list of names.")

    names = list(map(str, names))
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] == len(names):
        return _table(zip(names, data.T, strict=True), index, hints)._replace(original=None)
    rows = data.tolist() if isinstance(data, np.ndarray) else data
    if type(rows[0]) is not list:
        rows = [[cell] for cell in rows] if len(names) == 1 else [rows]
    _require_even(rows, len(names), "columns names")
    return _table(zip(names, zip(*rows, strict=True), strict=True), index, hints)


def read_json(content: bytes, hints: Hints) -> Upload:
    """Reads rows, alone or under `data` beside the options."""
    document = parse(content.removeprefix(BOM_UTF8))
    options = document if isinstance(document, dict) else {"data": document}
    if (data := options.pop("data", None)) is None:
        return Upload(None, options)
    if options.get("decimal") in (".", ","):
        hints = hints.model_copy(update={"decimal": options["decimal"]})
    return _rows_of(data, options.pop("columns", None), options.pop("index", None), hints)._replace(options=options)


def read_json_lines(content: bytes, hints: Hints) -> Upload:
    """Reads a row from each line."""
    records, numbers = [], []
    for number, line in enumerate(content.removeprefix(BOM_UTF8).splitlines(), start=1):
        try:
            if line.strip():
                records.append(pydantic_core.from_json(line, cache_strings="keys"))
                numbers.append(number)
        except ValueError as error:
            raise UnreadableError("invalid_json", f"Line {number} of the body is not valid JSON: {error}.") from None
    require_size(len(records), 1)

    lines = lines_of(np.array(numbers))
    with citing_lines([(len(records), lines)]):
        return _rows_of(records, None, None, hints)._replace(lines=lines)
