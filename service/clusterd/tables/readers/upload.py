"""What a reader is told, and what it finds."""

from typing import Any, NamedTuple

from clusterd.tables.rows import DecimalMark, Rows


class Hints(NamedTuple):
    """The caller's word on a file, which outranks what the file suggests; and the limit on its expansion."""

    max_bytes: int
    encoding: str | None = None
    delimiter: str | None = None
    decimal: DecimalMark | None = None
    sheet: str | int | None = None


class Upload(NamedTuple):
    rows: Rows | None
    options: dict[str, Any]  # those that stood beside the rows in JSON
