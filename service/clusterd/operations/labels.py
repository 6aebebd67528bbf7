"""A model's training labels, from its artifact or from the files of its parts."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from clusterd.model.model import TrainingData
from clusterd.model.stored import read_labels
from clusterd.storage import artifacts
from clusterd.storage.artifacts import ArtifactRef
from clusterd.storage.blobs import Blobs
from clusterd.storage.results import ModelHead
from clusterd.tables.writers import labelled


def count_rows(training_data: TrainingData) -> int:
    return sum(file[0] for file in training_data.label_files) or len(training_data.labels)


def label_frames(head: ModelHead, training_data: TrainingData, blobs: Blobs, wanted: range) -> Iterator[pl.DataFrame]:
    """The wanted rows, a file at a time."""
    first = 0
    for n, *file in training_data.label_files or [(len(training_data.labels), "", "", 0)]:
        some = slice(max(0, wanted.start - first), min(n, wanted.stop - first))
        if some.start < some.stop:
            piece = (
                read_labels(artifacts.load(blobs, ArtifactRef._make(file)))
                if training_data.label_files
                else training_data
            )
            ids = piece.ids if piece.ids is None else piece.ids[some]
            yield labelled(ids, piece.labels[some], piece.distances[some], head.cluster_names, first + some.start)
        first += n


def labels_page(head: ModelHead, training_data: TrainingData, blobs: Blobs, offset: int, limit: int) -> dict[str, Any]:
    n, end = count_rows(training_data), offset + limit
    frames = list(label_frames(head, training_data, blobs, range(offset, end)))
    columns = {"ids": "id", "labels": "cluster", "distances": "distance"}
    if head.cluster_names:
        columns["names"] = "name"
    page = {key: [value for frame in frames for value in frame[column].to_list()] for key, column in columns.items()}
    return {"model_id": head.id, "n_rows": n, "offset": offset, **page, "next": str(end) if end < n else None}
