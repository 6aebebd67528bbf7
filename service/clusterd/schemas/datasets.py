"""A dataset as callers see it, and the request that makes one from a log."""

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from clusterd.errors import Notice
from clusterd.schemas.options import Name, RowsOptions
from clusterd.tables.description import Column
from clusterd.tables.purchases.options import LogOptions


class Dataset(TypedDict):
    """`warnings` say what reading, or aggregating, left out."""

    id: str
    name: str | None
    created_at: str
    n_rows: int
    n_parts: int
    columns: list[Column]
    warnings: list[Notice]


class AggregateRequest(LogOptions):
    """How to turn a log into one row for each customer."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"by": "customer_id", "time": "date", "amount": ["quantity", "price"], "order": "invoice"}]
        }
    )

    name: Name | None = Field(None, description="A label for the new dataset.")


class AggregateOptions(AggregateRequest, RowsOptions):
    """The request as a job takes it, with the dataset that its path names."""
