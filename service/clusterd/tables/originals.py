"""A caller's rows as they came, to be given back with their clusters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from clusterd.tables.rows import Rows, Table, as_columns, column_names, name_key, unique_names

_PLAIN_NUMBER = r"^\s*-?(?:0|[1-9]\d*)?(?:[.,]\d+)?(?:[eE][+-]?\d+)?\s*$"


@dataclass(frozen=True)
class Original:
    """A row for each row that was read, with no cell trimmed, parsed or spread over several columns.

    `headers` are the names as the file had them, which may be blank or repeat. `values` holds the numbers or dates
    that a column of text spells, and is null wherever a cell is more than that, as `007` and `$1,200` are.
    """

    frame: pl.DataFrame
    headers: Sequence[str]
    values: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, columns: Iterable[pl.Series]) -> "Original":
        """Returns these columns under their own names."""
        columns = list(columns)
        headers = [column.name for column in columns]
        return cls(pl.DataFrame(map(pl.Series.alias, columns, unique_names(headers))), headers)

    @classmethod
    def of_rows(cls, rows: Rows) -> "Original":
        """Returns typed rows, for want of their file or because it held nothing more."""
        if isinstance(rows, Table):
            return cls(rows.frame, rows.frame.columns)
        names = column_names(rows)
        return cls(pl.DataFrame(as_columns(rows), names, orient="row").fill_nan(None), names)

    def with_numbers_of(self, table: Table) -> "Original":
        """Gives a text file's columns the numbers that were read from them, where they spell nothing more."""
        typed = {column.name: column for column in table.frame if column.dtype.is_numeric()}
        found = {text.name: plain_numbers(text, typed[text.name]) for text in self.frame if text.name in typed}
        return replace(self, values={name: numbers for name, numbers in found.items() if numbers is not None})

    def beside(self, added: pl.DataFrame) -> "Original":
        """Adds columns on the right. One whose name the caller has used is numbered, as `name (2)` is."""
        frame, headers = self.frame, list(self.headers)
        for column in added:
            taken = {*headers, *frame.columns}
            names = (column.name, *(f"{column.name} ({number})" for number in range(2, len(taken) + 2)))
            headers.append(next(name for name in names if name not in taken))
            frame = frame.hstack([column.alias(headers[-1])])
        return Original(frame, headers, self.values)

    def arranged_like(self, first: "Original") -> "Original | None":
        """Returns a later part with the first one's names and order, or None if it has other columns."""
        ours = {name_key(name): name for name in self.frame.columns}
        if ours.keys() != set(map(name_key, first.frame.columns)):
            return None
        sources = {name: ours[name_key(name)] for name in first.frame.columns}
        frame = pl.DataFrame([self.frame[source].alias(name) for name, source in sources.items()])
        values = {name: self.values[source] for name, source in sources.items() if source in self.values}
        return Original(frame, first.headers, values)


def plain_numbers(text: pl.Series, numbers: pl.Series) -> pl.Series | None:
    """Returns the numbers that were read from a column, unless some cell spells one with more than its digits."""
    spelled = text.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_plain = text.str.contains(_PLAIN_NUMBER) & (spelled == numbers)
    return numbers if is_plain.sum() == numbers.count() else None
