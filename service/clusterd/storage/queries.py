"""What the catalog and the queue ask of the database alike."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from clusterd.errors import NotFoundError, quoted
from clusterd.storage.database import Database

Record = sa.Row[*tuple[Any, ...]]
Page = tuple[Sequence[Record], str | None]


def one(
    connection: sa.Connection, query: sa.Executable, what: str, key: str, parameters: dict[str, str] | None = None
) -> Record:
    """Returns the query's first record, or raises a NotFoundError that names `what` and its `key`."""
    # PostgreSQL refuses even to look for text with a NUL in it.
    record = None if "\0" in key else connection.execute(query, parameters).first()
    if record is None:
        wanted = {"model": "the id or alias; a name is neither", "alias": "the name"}.get(what, "the id")
        detail = f"There is no {what} {quoted(key)}. It may have been deleted; check {wanted}."
        raise NotFoundError(f"{what}_not_found", detail)
    return record


def page(database: Database, query: sa.Select[Any], key: sa.Column[str], limit: int, cursor: str | None) -> Page:
    """Returns one page of records by falling key, which for ids is newest first, and the next page's cursor."""
    query = query.where(key < cursor) if cursor else query
    with database.reading() as connection:
        records = connection.execute(query.order_by(key.desc()).limit(limit + 1)).all()
    return records[:limit], records[limit - 1]._mapping[key] if len(records) > limit else None
