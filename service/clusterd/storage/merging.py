"""Brings a database's rows up to date with another's snapshot, and loses nothing that was done in the target.

Rows that the target lacks are added, and none is deleted. Where both have a row:

    a dataset       only grows, so the one with more parts is the later
    a job           only ends, so the one that has ended is the later
    a model's names
    an alias        can change back and forth, so the target notes how each stood when it was last copied
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from clusterd.errors import quoted
from clusterd.storage.catalog import keys_of
from clusterd.storage.database import Database
from clusterd.storage.queries import Record
from clusterd.storage.queue import UNFINISHED
from clusterd.storage.schema import aliases, copied_rows, datasets, jobs, models, selections

# Each before those that refer to it.
TABLES = datasets, models, selections, aliases, jobs

Later = Literal["source", "target", "both"]
CONFLICTS = {
    datasets: "The dataset {} has gained other parts in the target. Upload the parts that it lacks there.",
    models: "The model {} has other names in the target. Give it the same names on both sides.",
    aliases: "The alias {} points at another model in the target. Point both at one model, or delete one of the two.",
}


@dataclass
class MergeResult:
    """Counts the rows that a merge added and updated, and lists its conflicts."""

    added: Counter[str] = field(default_factory=Counter)  # by table
    updated: Counter[str] = field(default_factory=Counter)
    conflicts: list[str] = field(default_factory=list)  # a message for each row that both sides have changed
    released_keys: list[str] = field(default_factory=list)  # of files that rows named before they were updated


def _later_dataset(source: Record, target: Record) -> Later:
    theirs, ours = source.rows["keys"], target.rows["keys"]
    if ours[: len(theirs)] == theirs:
        return "target"
    return "source" if theirs[: len(ours)] == ours else "both"


def _row_id(table: sa.Table, record: Record) -> str:
    """A digest, so that a deleted alias leaves no name behind."""
    key = [table.name, *(record._mapping[column] for column in table.primary_key)]
    return hashlib.sha256("\0".join(key).encode()).hexdigest()


def _state(table: sa.Table, record: Record) -> str:
    """A digest of what can change in a model or an alias."""
    state = record.model_id if table is aliases else ascii([record.summary.get("name"), sorted(record.cluster_names)])
    return hashlib.sha256(state.encode()).hexdigest()


@dataclass
class _Merger:
    database: Database
    connection: sa.Connection
    merged: MergeResult = field(default_factory=MergeResult)

    def merge(self, table: sa.Table, record: Record) -> None:
        same_key = sa.and_(*(column == record._mapping[column] for column in table.primary_key))
        present = self.connection.execute(table.select().where(same_key)).first()
        if present is not None and present != record:  # only these are locked, since the target may be in use
            present = self.connection.execute(table.select().where(same_key).with_for_update()).first()

        if present is None:
            self.connection.execute(table.insert(), self._values(table, record))
            self.merged.added[table.name] += 1
        elif (later := self._later(table, record, present)) == "source":
            self.connection.execute(table.update().where(same_key).values(self._values(table, record)))
            self.merged.updated[table.name] += 1
            self.merged.released_keys += keys_of(table, present)
        elif later == "both":
            name = quoted(record.name, 128) if table is aliases else record.id
            self.merged.conflicts.append(CONFLICTS[table].format(name))
            return

        if table in (models, aliases):
            self._note_copied(table, record)

    def _later(self, table: sa.Table, source: Record, target: Record) -> Later:
        """Which side has changed the row. If neither has, the target's stands."""
        if table is datasets:
            return _later_dataset(source, target)
        if table is jobs:
            return "source" if target.status in UNFINISHED and source.status not in UNFINISHED else "target"
        if table is selections:
            return "target"
        copied = self.connection.scalar(
            sa.select(copied_rows.c.digest).where(copied_rows.c.id == _row_id(table, source))
        )
        if _state(table, source) in (copied, _state(table, target)):
            return "target"
        return "source" if _state(table, target) == copied else "both"

    def _note_copied(self, table: sa.Table, record: Record) -> None:
        note = {"digest": _state(table, record)}
        insert = self.database.upsert(copied_rows).values(id=_row_id(table, record), **note)
        self.connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=note))

    def _values(self, table: sa.Table, record: Record) -> dict[str, Any]:
        values = dict(record._mapping)
        if table is jobs and record.status == "running":
            values |= {"status": "queued", "progress": 0}
        if table is jobs and record.idempotency_key is not None:
            same_key = (jobs.c.tenant == record.tenant) & (jobs.c.idempotency_key == record.idempotency_key)
            if self.connection.scalar(sa.select(jobs.c.id).where(same_key, jobs.c.id != record.id)):
                values["idempotency_key"] = None  # the target's own job goes on answering to that key
        return values


def merge_rows(snapshot: sa.Connection, target: Database) -> MergeResult:
    """Writes in one transaction, so a target never holds half of a snapshot."""
    with target.writing() as connection:
        merger = _Merger(target, connection)
        for table in TABLES:
            for record in snapshot.execute(table.select().execution_options(yield_per=50)):
                merger.merge(table, record)
    return merger.merged
