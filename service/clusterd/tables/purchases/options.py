"""What a caller says of a log: which column is which, and how to count."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field, field_validator

from clusterd.core.options import STRICT
from clusterd.tables.days import DateOrder
from clusterd.tables.names import find_column
from clusterd.tables.rows import DecimalMark, name_key


class LogOptions(BaseModel):
    """How to turn a log into one row for each customer."""

    model_config = STRICT

    by: str = Field(description="The column of customers, or of whatever is to get one row each.")
    time: str | None = Field(None, description="The column of dates or times, which gives `recency`.")
    amount: list[str] = Field(
        [], max_length=8, description="The column of amounts, or several to multiply, which gives `monetary`."
    )
    order: str | None = Field(
        None, description="The column of orders, which `frequency` counts. Unset: it counts rows."
    )
    shares: str | None = Field(None, description="A category. Each level's share of the amount becomes a column.")
    max_levels: int | None = Field(
        None, ge=1, le=1000, description="Further levels of `shares` are joined as `share_other`. Unset: at most 20."
    )
    as_of: str | None = Field(
        None,
        max_length=100,
        description="The moment that `recency` counts back from. Later rows are left out. Unset: the last time.",
    )
    returns: Literal["subtract", "ignore"] = Field(
        "subtract", description="Whether negative amounts lower `monetary`. They never count as purchases."
    )
    date_order: DateOrder | None = Field(None, description="How to read 03/04/11, where no other date settles it.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark, where 1,234 could be read both ways.")

    @field_validator("amount", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _as_list(cls, amount: object) -> object:
        if isinstance(amount, str):
            return [name.strip() for name in amount.split(",") if name.strip()]
        return [] if amount is None else amount

    @field_validator("as_of", mode="before", json_schema_input_type=str | int | None)
    @classmethod
    def _as_text(cls, as_of: object) -> object:
        return str(as_of) if type(as_of) is int else as_of

    @property
    def columns(self) -> list[str]:
        """The columns that the options name."""
        return [name for name in (self.by, self.time, *self.amount, self.order, self.shares) if name]

    def for_columns(self, columns: Sequence[str]) -> Self:
        """Returns the options with each column spelled as the log has it. Refuses a name that is no column's."""
        named = {option: getattr(self, option) for option in ("by", "time", "order", "shares")}
        found = {option: find_column(name, columns, option) for option, name in named.items() if name is not None}

        # A list is cut at its commas, but "Total, EUR" is one column.
        wanted = [name_key(name) for name in self.amount]
        whole = [column for column in columns if [name_key(piece) for piece in column.split(",")] == wanted]
        amount = whole[:1] or [find_column(name, columns, "amount") for name in self.amount]
        return self.model_copy(update={**found, "amount": amount})
