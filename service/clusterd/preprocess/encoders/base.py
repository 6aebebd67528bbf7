"""What the rest of the service knows of a feature, so that nothing else need know its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import polars as pl

from clusterd.core.arrays import Doubles, Floats, Indices, Mask
from clusterd.errors import Notice
from clusterd.preprocess.scaling import Moments
from clusterd.tables.column_types import Kind
from clusterd.tables.rows import Decimal

MOSTLY_MISSING = 0.5


class TrainingColumn(NamedTuple):
    """A column to fit an encoder to, without the rows that have no value in any feature."""

    cells: pl.Series
    kind: Kind
    numbers: Doubles | None  # of a column of numbers: NaN where a cell is missing or holds one of `codes`
    codes: list[float]
    markers: Sequence[str]
    weights: Floats


class Cells(NamedTuple):
    """One feature's cells as its encoder has read them, with stand-ins for the missing ones."""

    values: Doubles | Indices
    missing: Mask


class Sql(Protocol):
    """What an encoder may ask of the query that it is written into."""

    @property
    def markers(self) -> Sequence[str]: ...

    @property
    def decimal(self) -> Decimal: ...

    def number(self, value: float) -> str:
        """Returns a literal."""

    def as_number(self, key: str) -> str:
        """Returns the cell's key read as a number."""

    def one_of(self, key: str, texts: Iterable[str]) -> str:
        """Returns a test of whether the cell's key is one of these."""


@dataclass(frozen=True, kw_only=True)
class Encoder(ABC):
    """One feature: how a column's cells become columns of numbers, and how those are put back in words."""

    kind: ClassVar[str]  # its name in the stored form
    stored_fields: ClassVar[Mapping[str, Any]]  # what it stores beside its name and its fill, each with its type
    reads_numbers: ClassVar[bool]  # whether its cells are numbers, and those are its one encoded column
    is_quantity: ClassVar[bool]  # whether it is one encoded column of ordered values; else they are shares of levels

    name: str
    header: str | None = None  # the name as the training file spelled it, with its own spacing
    fill: float = 0.0  # what a missing quantity is encoded as

    @classmethod
    @abstractmethod
    def accepts(cls, column: TrainingColumn) -> bool:
        """Whether this is the encoder for the column."""

    @classmethod
    @abstractmethod
    def fit(cls, column: TrainingColumn) -> tuple[Self, str | None]:
        """Returns the column's encoder, and any reason to leave the column out."""

    @abstractmethod
    def read(self, column: pl.Series, markers: Sequence[str], decimal: Decimal) -> Cells:
        """Reads a column of any file."""

    def transform(self, values: Doubles | Indices) -> Floats | Mask:
        """Returns the encoded columns (width, n) of some values that it has read."""
        return values[None].astype(float, copy=False)

    def notices(self, column: pl.Series, cells: Cells) -> Iterator[Notice]:
        """Yields what a caller should know about how these cells were read."""
        yield from ()

    @abstractmethod
    def decode(self, encoded: Floats) -> Sequence[float | str]:
        """Returns a value in the caller's terms for each row (n, width), which may be a mean of several."""

    def describe(self, means: Doubles) -> dict[str, Any]:
        """Returns what a profile says of a cluster whose encoded columns have these means."""
        return {"mean": float(means[0])}

    @abstractmethod
    def balance(self, rows: Floats, moments: Moments, offsets: Doubles, factors: Doubles, *, by_spread: bool) -> None:
        """Corrects, in place, how its encoded columns are scaled, so that it counts as much as any other feature."""

    @abstractmethod
    def sql_value(self, key: str, sql: Sql) -> str:
        """Returns the SQL that does what `read` does to a cell's lower-case text; NULL for a missing cell."""

    def sql_columns(self, value: str, sql: Sql) -> Iterator[str]:
        """Yields the SQL of each encoded column."""
        yield f"COALESCE({value}, {sql.number(self.fill)})"

    @abstractmethod
    def to_stored(self) -> dict[str, Any]:
        """Returns its `stored_fields`. One that is empty may be left out."""

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: Mapping[str, Any], **identity: Any) -> Self:
        """Returns the encoder that stored these fields, or raises ValueError."""

    @property
    def column_levels(self) -> Sequence[str | None]:
        """What each of its encoded columns stands for; None is the quantity itself."""
        return (None,)

    @property
    def rungs(self) -> Sequence[str]:
        """The words for a quantity's values 1, 2 and so on, if it has any."""
        return ()

    @property
    def width(self) -> int:
        """The number of its encoded columns."""
        return len(self.column_levels)

    @property
    def passes_numbers(self) -> bool:
        """Whether a column of numbers without gaps is encoded as it is."""
        return False
