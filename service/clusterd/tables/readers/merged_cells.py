"""Merged cells of an xlsx sheet. The file holds such a cell's value once, but it stands for every row that it spans."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import reduce
from xml.etree import ElementTree

import numpy as np
import polars as pl

_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    ids = {
        value for sheet in sheets if sheet.get("name") == name for key, value in sheet.items() if key.endswith("}id")
    }
    target = next((link.get("Target", "") for link in links if link.get("Id") in ids), "")
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _ranges(content: bytes, sheet: str) -> Iterator[tuple[int, int, int]]:
    """Yields each merged cell's first column, and its first and last row, all counted from 0."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            xml = _sheet_xml(archive, sheet)
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError):  # a workbook of another kind
        return
    for letters, first, last in _RANGE.findall(xml, max(xml.rfind(b"sheetData>"), 0)):
        yield reduce(lambda number, letter: 26 * number + letter - 64, letters, 0) - 1, int(first) - 1, int(last) - 1


def fill_merged(body: pl.DataFrame, content: bytes, sheet: str, first_row: int, columns: Sequence[int]) -> pl.DataFrame:
    """Repeats each merged cell down its rows. The body starts at the sheet's `first_row`, and has these columns."""
    if not any(column.has_nulls() for column in body):
        return body
    names, sources = dict(zip(columns, body.columns, strict=True)), {}
    for column, first, last in _ranges(content, sheet):
        if column in names and first_row <= first < last:
            if column not in sources:
                sources[column] = np.arange(body.height)
            sources[column][first - first_row : last + 1 - first_row] = first - first_row
    return body.with_columns(body[names[column]].gather(rows) for column, rows in sources.items())
