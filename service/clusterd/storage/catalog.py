"""One tenant's models, aliases, k-selections and datasets. Another tenant's are simply not found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from clusterd.errors import ConflictError, listed
from clusterd.storage.artifacts import ArtifactRef
from clusterd.storage.blobs import Blobs
from clusterd.storage.database import Database
from clusterd.storage.ids import new_id, timestamp
from clusterd.storage.queries import Page, Record, one, page
from clusterd.storage.results import ModelHead, NewDataset, NewModel, Result
from clusterd.storage.row_files import StoredRows, files_of
from clusterd.storage.schema import aliases, datasets, jobs, models, selections

ARTIFACT_COLUMNS = models.c.artifact_key, models.c.artifact_sha256, models.c.artifact_size
# Built once: building a statement takes longer than running it.
_TARGET = sa.select(aliases.c.model_id).where(
    aliases.c.tenant == sa.bindparam("owner"), aliases.c.name == sa.bindparam("named")
)
_IS_MODEL = (models.c.tenant == sa.bindparam("owner")) & (
    models.c.id == sa.func.coalesce(_TARGET.scalar_subquery(), sa.bindparam("named"))
)
_HEAD = sa.select(models.c.id, *ARTIFACT_COLUMNS, models.c.label_keys, models.c.cluster_names).where(_IS_MODEL)
_DOCUMENT = sa.select(models.c.id, models.c.document).where(_IS_MODEL)


def keys_of(table: sa.Table, record: Record) -> list[str]:
    """Returns the files that a row owns."""
    if table is models:
        return [record.artifact_key, *record.label_keys]
    owns_rows = table is datasets or (table is jobs and record.owns_rows and record.rows)
    return files_of(record.rows) if owns_rows else []


def insert_result(connection: sa.Connection, tenant: str, result: Result) -> None:
    """Records what a job has made, in the table for its kind."""
    if isinstance(result, NewDataset):
        fields = {name: value for name, value in result._asdict().items() if name in datasets.c}
        connection.execute(datasets.insert(), fields | {"tenant": tenant, "n_parts": len(result.rows["keys"])})
        return

    values: dict[str, Any] = {"id": result.id, "tenant": tenant, "document": result.document}
    if isinstance(result, NewModel):
        values |= {
            "summary": result.summary,
            "label_keys": list(result.label_keys),
            "cluster_names": list(result.cluster_names.items()),
        }
        values |= {column.name: value for column, value in zip(ARTIFACT_COLUMNS, result.artifact, strict=True)}
    connection.execute((models if isinstance(result, NewModel) else selections).insert(), values)


def _unfinished_jobs(connection: sa.Connection, which: sa.ColumnElement[bool]) -> Sequence[str]:
    return connection.scalars(sa.select(jobs.c.id).where(jobs.c.status.in_(["queued", "running"]), which)).all()


@dataclass(frozen=True)
class Catalog:
    database: Database
    blobs: Blobs
    tenant: str

    def _model(self, connection: sa.Connection, query: sa.Executable, name: str) -> Record:
        """Finds a model by its id or an alias."""
        return one(connection, query, "model", name, {"owner": self.tenant, "named": name})

    def _owns(self, table: sa.Table, key: str) -> sa.ColumnElement[bool]:
        return (table.c.tenant == self.tenant) & (table.c.id == key)

    def _read(self, query: sa.Executable, what: str, key: str) -> Record:
        with self.database.reading() as connection:
            return one(connection, query, what, key)

    def _page(self, query: sa.Select[Any], key: sa.Column[str], limit: int, cursor: str | None) -> Page:
        return page(self.database, query.where(key.table.c.tenant == self.tenant), key, limit, cursor)

    def model_head(self, name: str) -> ModelHead:
        """Returns what a predict needs to know of a model, given its id or an alias."""
        with self.database.reading() as connection:
            found = self._model(connection, _HEAD, name)
        return ModelHead(found.id, dict(found.cluster_names), ArtifactRef(*found[1:4]))

    def model_document(self, name: str) -> bytes:
        """Returns a model's stored JSON, given its id or an alias."""
        with self.database.reading() as connection:
            return bytes(self._model(connection, _DOCUMENT, name).document)

    def models(self, limit: int, cursor: str | None) -> Page:
        """Returns a page of the models' summaries."""
        return self._page(sa.select(models.c.id, models.c.summary), models.c.id, limit, cursor)

    def add_model(self, model: NewModel) -> None:
        """Stores a model that no job made."""
        with self.database.writing() as connection:
            insert_result(connection, self.tenant, model)

    def rename_model(self, name: str, edit: Callable[[bytes], tuple[bytes, dict[str, Any], dict[int, str]]]) -> bytes:
        """Renames a model. `edit` turns the document into a new one, with its summary and cluster names."""
        with self.database.writing() as connection:
            found = self._model(connection, _DOCUMENT.with_for_update(), name)
            document, summary, names = edit(bytes(found.document))
            changes = {"document": document, "summary": summary, "cluster_names": list(names.items())}
            connection.execute(models.update().where(models.c.id == found.id).values(changes))
        return document

    def delete_model(self, name: str) -> ArtifactRef:
        """Deletes a model and its files, unless an alias points to it."""
        with self.database.writing() as connection:
            found = self._model(connection, _HEAD.with_for_update(), name)
            if users := connection.scalars(sa.select(aliases.c.name).where(aliases.c.model_id == found.id)).all():
                raise ConflictError(
                    "model_in_use",
                    f"The model is behind the alias {listed(users)}. Point that elsewhere, or delete it, first.",
                )
            if users := _unfinished_jobs(connection, jobs.c.previous_model_id == found.id):
                raise ConflictError(
                    "model_in_use", f"Job {listed(users, 2)} is refitting from this model. Wait for it, or cancel it."
                )
            connection.execute(models.delete().where(models.c.id == found.id))
        self._forget(keys_of(models, found))
        return ArtifactRef(*found[1:4])

    def _forget(self, keys: list[str]) -> None:
        self.blobs.delete(keys)
        self.database.forget_deleted()

    def _is_alias(self, name: str) -> sa.ColumnElement[bool]:
        return (aliases.c.tenant == self.tenant) & (aliases.c.name == name)

    def alias(self, name: str) -> Record:
        """Returns an alias."""
        return self._read(aliases.select().where(self._is_alias(name)), "alias", name)

    def aliases(self, limit: int, cursor: str | None) -> Page:
        """Returns a page of the aliases."""
        return self._page(aliases.select(), aliases.c.name, limit, cursor)

    def _point(self, connection: sa.Connection, name: str, model: str) -> Record:
        target = self._model(connection, _HEAD.with_for_update(), model).id
        previous = sa.case((aliases.c.model_id == target, aliases.c.previous_model_id), else_=aliases.c.model_id)
        changes = {"model_id": target, "updated_at": timestamp()}
        insert = self.database.upsert(aliases).values(tenant=self.tenant, name=name, **changes)
        upsert = insert.on_conflict_do_update(
            index_elements=["tenant", "name"], set_=changes | {"previous_model_id": previous}
        )
        return connection.execute(upsert.returning(aliases)).one()

    def set_alias(self, name: str, model: str) -> Record:
        """Points an alias to a model."""
        with self.database.writing() as connection:
            return self._point(connection, name, model)

    def roll_back_alias(self, name: str) -> Record:
        """Points an alias to the model that it had before."""
        with self.database.writing() as connection:
            alias = one(connection, aliases.select().where(self._is_alias(name)).with_for_update(), "alias", name)
            if alias.previous_model_id is None:
                raise ConflictError("no_previous_model", "This alias has only ever pointed at one model.")
            return self._point(connection, name, alias.previous_model_id)

    def delete_alias(self, name: str) -> None:
        """Deletes an alias, and leaves its model."""
        with self.database.writing() as connection:
            one(connection, aliases.delete().where(self._is_alias(name)).returning(aliases.c.name), "alias", name)

    def selection_document(self, key: str) -> bytes:
        """Returns a k-selection's stored JSON."""
        query = sa.select(selections.c.document).where(self._owns(selections, key))
        return bytes(self._read(query, "selection", key).document)

    def delete_selection(self, key: str) -> None:
        """Deletes a k-selection."""
        delete = selections.delete().where(self._owns(selections, key)).returning(selections.c.id)
        with self.database.writing() as connection:
            one(connection, delete, "selection", key)

    def dataset(self, key: str) -> Record:
        """Returns a dataset."""
        return self._read(datasets.select().where(self._owns(datasets, key)), "dataset", key)

    def dataset_rows(self, key: str) -> StoredRows:
        """Returns the record of a dataset's files."""
        rows: StoredRows = self._read(sa.select(datasets.c.rows).where(self._owns(datasets, key)), "dataset", key).rows
        return rows

    def datasets(self, limit: int, cursor: str | None) -> Page:
        """Returns a page of the datasets."""
        return self._page(datasets.select(), datasets.c.id, limit, cursor)

    def add_dataset(self, name: str | None, rows: StoredRows, columns: object) -> Record:
        """Stores a dataset of one part."""
        insert = datasets.insert().values(id=new_id("data"), tenant=self.tenant, name=name, created_at=timestamp())
        with self.database.writing() as connection:
            return connection.execute(insert.values(n_parts=1, rows=rows, columns=columns).returning(datasets)).one()

    def grow_dataset(self, key: str, grow: Callable[[Record], tuple[StoredRows, object]]) -> Record:
        """Adds a part, while others wait. `grow` gives the rows and columns that follow from the dataset as it is."""
        with self.database.writing() as connection:
            locked = datasets.select().where(self._owns(datasets, key)).with_for_update()
            rows, columns = grow(one(connection, locked, "dataset", key))
            update = datasets.update().values(rows=rows, columns=columns, n_parts=len(rows["keys"]))
            return connection.execute(update.where(datasets.c.id == key).returning(datasets)).one()

    def delete_dataset(self, key: str) -> None:
        """Deletes a dataset and its files."""
        with self.database.writing() as connection:
            delete = datasets.delete().where(self._owns(datasets, key)).returning(datasets.c.rows)
            found = one(connection, delete, "dataset", key)
            if users := _unfinished_jobs(connection, jobs.c.dataset_id == key):
                raise ConflictError(
                    "dataset_in_use", f"Job {listed(users, 2)} still needs this dataset. Wait for it, or cancel it."
                )
        self._forget(files_of(found.rows))
