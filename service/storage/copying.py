"""Copies everything from one store into another: a backup, a restore, or a move to PostgreSQL and S3."""

import shutil
from collections import Counter
from collections.abc import Iterator

import sqlalchemy as sa

from service.errors import ConflictError, InternalError, quoted
from service.storage.catalog import keys_of
from service.storage.database import Database
from service.storage.queries import Record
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


def _is_present(target: Store, table: sa.Table, record: Record) -> bool:
    same_key = sa.and_(*(column == record._mapping[column] for column in table.primary_key))
    with target.database.reading() as connection:
        present = connection.execute(table.select().where(same_key)).first()
    if present and table is aliases and present.model_id != record.model_id:
        detail = f"The target already has an alias {quoted(record.name)}, for another model. Delete one of the two."
        raise ConflictError("alias_differs", detail)
    return present is not None


def _copy_files(source: Store, target: Store, table: sa.Table, record: Record) -> bool:
    """False if the row was deleted, or its job has ended, since the snapshot."""
    for key in keys_of(table, record):
        try:
            with source.blobs.local(key) as path:
                target.blobs.keep(shutil.copyfile(path, target.blobs.drafts / key))
        except FileNotFoundError:
            if key not in source.named_keys():
                return False
            detail = f"The file {key} of {record.id} is missing. Restore it, or delete that item."
            raise InternalError("artifact_damaged", detail) from None
    return True


def copy_store(source: Store, target: Store) -> Counter[str]:
    """Counts the rows copied. The source may be in use; what the target has already stays, so this can be repeated."""
    copied: Counter[str] = Counter()
    for table, record in _snapshot(source.database):
        if _is_present(target, table, record) or not _copy_files(source, target, table, record):
            continue
        values = dict(record._mapping)
        if table is jobs and record.status == "running":
            values["status"] = "queued"
        with target.database.writing() as connection:
            connection.execute(table.insert(), values)
        copied[table.name] += 1
    return copied
