"""Writes rows as an Excel workbook, in which text stays text whatever it starts with."""

import datetime
import math
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

from clusterd.errors import InvalidInputError, quoted

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767
# A spreadsheet rounds away any further digits, and knows no earlier days.
MOST_DIGITS, FIRST_DAY = 15, datetime.date(1900, 3, 1)
_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def _require_within(count: int, limit: int, what: str, holder: str = "A workbook") -> None:
    if count > limit:
        detail = f"{holder} holds at most {limit:,} {what}, and there are {count:,}. Use format csv or parquet."
        raise InvalidInputError("too_large_for_xlsx", detail, "format")


def require_sheet_rows(n: int) -> None:
    """Refuses more rows than a sheet has."""
    _require_within(n, MOST_ROWS, "rows below its header")


def _fits_a_cell(value: object) -> bool:
    """Whether a spreadsheet can hold a number, a date or a time without changing it."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return bool(abs(value) < 10**MOST_DIGITS)
    if isinstance(value, Decimal):
        return len(value.normalize().as_tuple().digits) <= MOST_DIGITS
    if isinstance(value, datetime.datetime):
        return value.tzinfo is None and value.date() >= FIRST_DAY
    if isinstance(value, datetime.date):
        return value >= FIRST_DAY
    return isinstance(value, datetime.time) or (isinstance(value, datetime.timedelta) and value.days >= 0)


def write_workbook(path: Path, headers: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Writes one sheet, a row at a time. Its folder must have room for a scratch file."""
    import xlsxwriter  # type: ignore[import-untyped]  # few requests need it

    _require_within(len(headers), MOST_COLUMNS, "columns")
    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in _FORMATS.items()}
        sheet.freeze_panes(1, 0)
        for column, header in enumerate(headers):  # a date in too narrow a column shows as ####
            sheet.set_column(column, column, min(max(len(header) + 2, 18), 40))

        def write_text(row: int, column: int, text: str) -> None:
            if len(text) > MOST_CHARACTERS:
                _require_within(len(text), MOST_CHARACTERS, "characters", f"A cell of {quoted(headers[column])}")
            if text:
                sheet.write_string(row, column, text)

        for row, cells in enumerate(chain([headers], rows)):
            for column, value in enumerate(cells):
                if value is None:
                    continue
                if isinstance(value, str) or not _fits_a_cell(value):
                    write_text(row, column, str(value))
                elif isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif type(value) in formats:
                    sheet.write_datetime(row, column, value, formats[type(value)])
                else:
                    sheet.write_number(row, column, value)
