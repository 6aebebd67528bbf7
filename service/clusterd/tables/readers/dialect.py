"""Finds how a text file writes its table: the delimiter, and the comments that stand above the first row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from clusterd.errors import UnreadableError
from clusterd.tables.cells import is_number
from clusterd.tables.readers.layout import HEAD_ROWS

# On a tie the earlier wins, because commas also stand inside numbers.
DELIMITERS = "\t;|,"
NO_DELIMITER = "\x1f"
HEAD_CELLS, HEAD_BYTES = 200_000, 2**22
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?\r?\n')
_PADDED_QUOTE = rb'(?m)(^|%b) *("(?:[^"]|"")*") *(?=%b|\r?$)'
_COMMENTS = re.compile(rb"\s*+[#%][^\n]*+\n(?:\s*+[#%][^\n]*+\n){0,10000}+")
_NAME = re.compile(r"^[#%]$|[^\W\d].*(?<!:)$")

csv.field_size_limit(2**24)


class Dialect(NamedTuple):
    content: bytes  # in a form that the parser takes
    delimiter: str
    lines_above: int  # that were cut off
    n_comments: int


def records(content: bytes, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Yields each record's cells, and the number of lines read so far."""
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for cells in reader:
            yield cells, reader.line_num
    except csv.Error as error:
        raise UnreadableError("invalid_csv", f"Line {reader.line_num} is not CSV: {error}.") from None


def first_records(content: bytes, delimiter: str) -> list[tuple[list[str], int]]:
    """Returns the first records with their cells stripped, each with the number of lines read so far."""
    head, cells = [], 0
    for record, line in islice(records(content, delimiter), HEAD_ROWS):
        head.append(([cell.strip() for cell in record], line))
        cells += len(record)
        if cells > HEAD_CELLS and len(head) > 8:
            break
    return head


def _is_one_number_a_line(rows: list[list[str]]) -> bool:
    """One name above numbers such as 1,5 or 10,030.00 is a single column, whose commas part nothing."""
    lines = pl.Series([",".join(row) for row in rows[1:]], dtype=pl.String)
    return len(rows[0]) == 1 and bool(is_number(lines).all())


def _evenness(head: bytes, delimiter: str) -> float:
    """The share of the first rows that this delimiter cuts into one same number of cells, above one."""
    rows = [cells for cells, _ in first_records(head, delimiter) if any(cells)]
    if delimiter == " ":  # where a space ends some lines
        rows = [list(filter(None, cells)) for cells in rows]
    rows = [cells for cells in rows if not cells[0].startswith("#")] or rows
    if not rows:
        return 0
    later = rows[len(rows) // 2 :]
    width, count = Counter(map(len, later)).most_common(1)[0]
    return 0 if width == 1 or (delimiter == "," and _is_one_number_a_line(rows)) else round(count / len(later), 1)


def _delimiter_of(head: bytes) -> str:
    """The csv module's sniffer is thrown by titles and by decimal commas."""
    best = max(NO_DELIMITER + DELIMITERS, key=lambda candidate: _evenness(head, candidate))
    first_line = head.lstrip()[:4096].partition(b"\n")[0].strip()
    return " " if best == NO_DELIMITER and b" " in first_line and _evenness(head, " ") == 1 else best


def is_comment(cells: list[str], delimiter: str) -> bool:
    """Whether a record is a remark, where "#1001" is an id and "#" or "# of orders" a column's name."""
    return bool(re.match(r"#+ (?!of )|##+$", delimiter.join(cells[:2])))


def _cells(line: str, delimiter: str) -> list[str]:
    return line.split() if delimiter == " " else next(records(line.encode(), delimiter), ([], 0))[0]


def _has_number(cells: list[str]) -> bool:
    return bool(is_number(pl.Series(cells, dtype=pl.String).str.strip_chars()).any())


def _as_header(comment: str, delimiter: str, width: int) -> str | None:
    """Returns a comment as a line of names, if it has one for each column. In "# of orders", the # is part of one."""
    bare = re.sub(r"^#+(?! of )(?!.*#)\s*|^%+\s+(?![^,;]*[,;])", "", comment)
    unlabelled = re.sub(r"^\w+:\s+", "", bare)
    for line in (unlabelled, bare, *(["\t".join(unlabelled.split())] if delimiter == "\t" else []), comment):
        names = _cells(line, delimiter)
        is_remark = delimiter == " " and line.startswith("# ")
        if len(names) == width and all(map(_NAME.search, names)) and not _has_number(names) and not is_remark:
            return line
    return None


def _without_comments(comments: list[str], rest: bytes, delimiter: str) -> Dialect:
    """Cuts off the lines that start with # or %, except for a header and for rows such as #1001,5,3."""
    rows = [list(filter(None, cells)) if delimiter == " " else cells for cells, _ in first_records(rest, delimiter)]
    rows = [cells for cells in rows if any(cells)] or [[]]
    width, cut = Counter(map(len, rows)).most_common(1)[0][0], len(comments)

    def is_row(line: str) -> bool:
        return bool(re.match("#[^ #]", line)) and len(cells := _cells(line, delimiter)) == width and _has_number(cells)

    has_header = not _has_number(rows[0]) and any(map(_has_number, rows[1:10]))
    while cut and not has_header and is_row(comments[cut - 1]):
        cut -= 1
    kept = comments[cut:]

    last = max((at for at in range(cut) if re.search(r"\w", comments[at])), default=None)
    if last is not None and not has_header and (header := _as_header(comments[last], delimiter, width)):
        kept, cut = [header, *[""] * (cut - last - 1), *kept], last
    content = "".join(f"{line}\n" for line in kept).encode() + rest
    return Dialect(content, delimiter, cut, sum(map(bool, comments[:cut])))


def find_dialect(content: bytes, asked: str | None) -> Dialect:
    """Returns a file's table as the parser takes it, with the delimiter that was asked for or else the likeliest."""
    if b"\n" not in content[: 2**20].rstrip():
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if hint := _EXCEL_HINT.match(content):
        content, asked = b"\n" + content[hint.end() :], asked or hint[1].decode()

    if (block := _COMMENTS.match(content)) and (rest := content[block.end() :]).strip():
        comments = [line.strip() for line in block[0].decode().split("\n")[:-1]]
        dialect = _without_comments(comments, rest, asked or _delimiter_of(rest[:HEAD_BYTES]))
    else:
        dialect = Dialect(content, asked or _delimiter_of(content[:HEAD_BYTES]), 0, 0)

    content = dialect.content
    if dialect.delimiter == " ":
        content = re.sub(rb"(?m)^ +| +(?=\r?$)|(?<= ) +", b"", content.replace(b"\t", b" "))
    elif re.search(b' "|" ', content[: 2**16]):
        content = re.sub(_PADDED_QUOTE % ((re.escape(dialect.delimiter.encode()),) * 2), rb"\1\2", content)
    return dialect._replace(content=content)
