"""Connections and transactions, the same on SQLite and on PostgreSQL."""

import errno
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import command, config, util
from sqlalchemy.dialects import postgresql, sqlite

from clusterd.errors import UnavailableError
from clusterd.storage.schema import installation

SQLITE_PRAGMAS = ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON", "journal_size_limit=67108864")
BUSY_WAIT_MS, CHECKPOINT_WAIT_MS = 30_000, 200
MIGRATION_LOCK = 0xC1057E2D


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _is_disk_full(cause: object) -> bool:
    return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL or getattr(cause, "sqlstate", "") == "53100"


class Database:
    """Opens connections and transactions, and reports the database's failures in the caller's terms."""

    def __init__(self, url: str | sa.URL) -> None:
        parsed = sa.make_url(url)
        self.is_embedded = parsed.get_backend_name() == "sqlite"
        options: dict[str, Any] = {
            "json_serializer": lambda value: orjson.dumps(value).decode(),
            "json_deserializer": orjson.loads,
        }
        if self.is_embedded:
            options |= {"connect_args": {"isolation_level": None, "timeout": BUSY_WAIT_MS / 1000}}
        else:
            parsed = parsed.set(drivername="postgresql+psycopg")
            options |= {"pool_pre_ping": True, "connect_args": {"connect_timeout": 5}}

        # Parameters can hold callers' data, which must not reach a log.
        self.engine = sa.create_engine(parsed, hide_parameters=True, max_overflow=40, **options)
        if self.is_embedded:
            sa.event.listen(self.engine, "connect", _configure_sqlite)

        # Before SQLite 3.51.3, a checkpoint beside a second writer could corrupt the file.
        self._one_writer: AbstractContextManager[object] = threading.Lock() if self.is_embedded else nullcontext()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Yields a connection for queries."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            if _is_disk_full(getattr(error, "orig", None)):
                raise OSError(errno.ENOSPC, "The database's disk is full") from error
            raise UnavailableError(
                "database_unavailable", "The database does not answer. Try again shortly."
            ) from error

    @contextmanager
    def writing(self, *, durably: bool = True) -> Iterator[sa.Connection]:
        """Yields a connection in a transaction, which commits unless the block fails.

        On SQLite, a write not made `durably` outlives any process, but may be undone by a power cut.
        """
        with self._one_writer, self.reading() as connection:
            if self.is_embedded:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durably else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Yields a connection that goes on seeing the database as it stood at its first query."""
        with self.reading() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_embedded else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    @contextmanager
    def holding_writes(self, *tables: sa.Table) -> Iterator[None]:
        """Makes every process's writes to these tables wait. Reads go on."""
        with self.writing() as connection:
            if not self.is_embedded:
                connection.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in tables)} IN SHARE MODE")
            yield

    def upsert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """Returns an INSERT in this database's dialect, which can take an ON CONFLICT clause."""
        return sqlite.insert(table) if self.is_embedded else postgresql.insert(table)

    def forget_deleted(self) -> None:
        """Empties SQLite's log, where the pages of deleted rows would otherwise linger.

        That waits for readers and holds up writers, so beside a long read, such as a backup, it is left to the sweep.
        """
        if self.is_embedded:
            with self._one_writer, self.reading() as connection:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={CHECKPOINT_WAIT_MS}")
                try:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout={BUSY_WAIT_MS}")

    def identity(self) -> str:
        """Returns the id that was drawn at random when the database was made."""
        with self.reading() as connection:
            return str(connection.scalar(sa.select(installation.c.id)))

    def migrate(self) -> None:
        """Brings the schema up to this version's, and refuses a later one."""
        alembic = config.Config()
        alembic.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        with self.writing() as connection:
            if not self.is_embedded:  # replicas may start together
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise UnavailableError(
                    "database_too_new", "A later version of clusterd wrote this database. Upgrade this one."
                ) from error
