"""Copies everything from one store into another: a backup, a restore, or a move to PostgreSQL and S3."""

import shutil
from collections import Counter
from collections.abc import Iterator

import sqlalchemy as sa

from service.errors import ConflictError, InternalError, quoted
from service.storage.catalog import Record, keys_of
from service.storage.database import Database
from service.storage.schema import aliases, datasets, jobs, models, selections
from service.storage.store import Store

# Each before those that refer to it.
TABLES = datasets, models, selections, aliases, jobs


def _snapshot(database: Database) -> Iterator[tuple[sa.Table, Record]]:
    with database.reading() as connection:
        connection.exec_driver_sql(
            "BEGIN" if database.is_embedded else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )
        for table in TABLES:
            for record in connection.execute(table.select().execution_options(yield_per=50)):
                yield table, record


def _copy_file(source: Store, target: Store, key: str) -> None:
    with source.blobs.local(key) as path:
        target.blobs.keep(shutil.copyfile(path, target.blobs.drafts / key))


def copy_store(source: Store, target: Store) -> Counter[str]:
    """Counts the rows copied. The source may be in use; what the target has already stays, so this can be repeated."""
    copied: Counter[str] = Counter()
    for table, record in _snapshot(source.database):
        values = dict(record._mapping) | ({"status": "queued"} if table is jobs and record.status == "running" else {})
        same_key = sa.and_(*(column == values[column.name] for column in table.primary_key))
        with target.database.reading() as connection:
            present = connection.execute(table.select().where(same_key)).first()
        if present and table is aliases and present.model_id != record.model_id:
            raise ConflictError(
                "alias_differs",
                f"The target already has an alias {quoted(record.name)}, for another model. Delete one of the two.",
            )
        if not present:
            for key in keys_of(table, record):
                try:
                    _copy_file(source, target, key)
                except FileNotFoundError:
                    if key in source.named_keys():
                        raise InternalError(
                            "artifact_damaged",
                            f"The file {key} of {record.id} is missing. Restore it, or delete that item.",
                        ) from None
                    break  # deleted, or its job has ended, since the snapshot
            else:
                with target.database.writing() as connection:
                    connection.execute(table.insert(), values)
                copied[table.name] += 1
    return copied
