"""A model's training labels, from its artifact or from the files of its parts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from clusterd.core.run import Run
from clusterd.model.model import TrainingData
from clusterd.model.stored import read_labels
from clusterd.operations.own_rows import write_own_rows
from clusterd.storage import artifacts
from clusterd.storage.artifacts import ArtifactRef
from clusterd.storage.blobs import Blobs
from clusterd.storage.results import ModelHead
from clusterd.storage.row_source import RowSource
from clusterd.tables.writers import FileFormat, as_file, labelled


def count_rows(training_data: TrainingData) -> int:
    """Returns the number of training rows, dropped ones too."""
    return sum(file[0] for file in training_data.label_files) or len(training_data.labels)


def label_frames(head: ModelHead, training_data: TrainingData, blobs: Blobs, wanted: range) -> Iterator[pl.DataFrame]:
    """Yields the wanted rows, a file at a time."""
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
    """Returns a page of the labels as JSON has it."""
    n, end = count_rows(training_data), offset + limit
    frames = list(label_frames(head, training_data, blobs, range(offset, end)))
    columns = {"ids": "id", "labels": "cluster", "distances": "distance"}
    if head.cluster_names:
        columns["names"] = "name"
    page = {key: [value for frame in frames for value in frame[column].to_list()] for key, column in columns.items()}
    return {"model_id": head.id, "n_rows": n, "offset": offset, **page, "next": str(end) if end < n else None}


def labels_file(head: ModelHead, dataset: RowSource | None, file_format: FileFormat, blobs: Blobs, run: Run) -> Path:
    """Writes the labels to a draft, beside the training rows if their dataset is given. The caller removes it."""
    training_data = artifacts.load_model(blobs, head.artifact).require_training_data()
    n = count_rows(training_data)

    def labels_of(wanted: range) -> pl.DataFrame:
        return pl.concat(frame["cluster", "name"] for frame in label_frames(head, training_data, blobs, wanted))

    with blobs.draft("labels", f".{file_format}") as draft, draft.open("wb") as file:
        if dataset is None:
            file.writelines(as_file(label_frames(head, training_data, blobs, range(n)), n, file_format))
        else:
            write_own_rows(file, dataset, n, labels_of, file_format, blobs)
    return draft
