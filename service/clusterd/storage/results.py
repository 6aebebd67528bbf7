"""What passes between the database and worker processes, which never touch it themselves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from clusterd.core.arrays import Labels
from clusterd.storage.artifacts import ArtifactRef
from clusterd.storage.row_files import StoredRows
from clusterd.tables.description import Column


class ModelHead(NamedTuple):
    """What it takes to find a model's artifact, and what may have changed since that was written."""

    id: str
    cluster_names: dict[int, str]
    artifact: ArtifactRef


class NewModel(NamedTuple):
    id: str
    summary: dict[str, Any]
    cluster_names: dict[int, str]
    artifact: ArtifactRef
    document: bytes
    label_keys: Sequence[str] = ()  # of a fit on Dask, whose labels are in a file for each part
    labels: Labels | None = None  # for a caller who sent the rows, and may be waiting


class NewSelection(NamedTuple):
    id: str
    document: bytes


class NewDataset(NamedTuple):
    """A dataset of one part, which a job has made."""

    id: str
    name: str | None
    created_at: str
    rows: StoredRows
    columns: list[Column]
    document: bytes = b""  # for a caller who is waiting; the database keeps the fields


Result = NewModel | NewSelection | NewDataset
