"""Where rows stand in their file, so that an error can give the line that an editor or a spreadsheet shows."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from typing_extensions import TypedDict

from clusterd.core.arrays import Indices
from clusterd.errors import InvalidInputError

# A record of lines goes into the database, so a file with a gap after every row is followed only so far.
MOST_RUNS = 2000
# What `rows.place` writes, and a list of rows that is written like it.
_PLACE = re.compile(r"\brow (\d+(?:, \d+)*)((?: and \d+ more)?(?:, column .{1,300}?)?) \(rows count from 0\)")


class Lines(TypedDict):
    """Runs of rows that stand on consecutive lines. Rows count from 0, and lines from 1."""

    in_sheet: bool
    first_rows: list[int]
    first_lines: list[int]
    n_rows: int  # that the runs cover


# The number of rows in each part of a dataset, with their lines if it came from a file that has any.
Parts = Sequence[tuple[int, Lines | None]]


def lines_of(numbers: Indices, *, in_sheet: bool = False) -> Lines:
    """Returns the record for rows that start on these lines."""
    is_one_run = numbers[-1] - numbers[0] == len(numbers) - 1
    starts = np.zeros(1, np.intp) if is_one_run else np.flatnonzero(np.diff(numbers, prepend=-1) != 1)
    covered = int(starts[MOST_RUNS]) if len(starts) > MOST_RUNS else len(numbers)
    starts = starts[:MOST_RUNS]
    return Lines(in_sheet=in_sheet, first_rows=starts.tolist(), first_lines=numbers[starts].tolist(), n_rows=covered)


def _line(row: int, parts: Parts) -> str | None:
    for part, (n, lines) in enumerate(parts, start=1):
        if row >= n:
            row -= n
            continue
        if lines is None or row >= lines["n_rows"]:
            return None
        run = bisect_right(lines["first_rows"], row) - 1
        number = lines["first_lines"][run] + row - lines["first_rows"][run]
        words = f"row {number} of the sheet" if lines["in_sheet"] else f"line {number}"
        return f"{words} in part {part}" if len(parts) > 1 else words
    return None


def with_lines(message: str, parts: Parts) -> str:
    """Returns the message with lines in place of the rows' positions, where those are known."""

    def reworded(place: re.Match[str]) -> str:
        lines = [_line(int(row), parts) for row in place[1].split(", ")]
        if None in lines:
            return place[0]
        return ", ".join(map(str, lines)) + re.sub(r", column (\d+)$", r", column 'x\1'", place[2])

    return _PLACE.sub(reworded, message)


@contextmanager
def citing_lines(parts: Parts) -> Iterator[None]:
    """Rewords an error about these rows, which code that never saw their file has raised, to give their lines."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(error.code, with_lines(error.detail, parts), error.option) from None
