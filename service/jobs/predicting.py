"""Labels new rows with a stored model."""

from typing import Any

import orjson
import polars as pl

from service.core.arrays import Labels
from service.core.run import Run
from service.errors import TooLargeError
from service.jobs.intake import Source
from service.jobs.model import Model
from service.jobs.options import PredictOptions
from service.storage import artifacts
from service.storage.blobs import Blobs
from service.storage.results import ModelHead
from service.tables.output import DROPPED, among_all, as_file, labelled, row_ids
from service.tables.rows import Rows, Table, name_key

MOST_REPLY_CELLS = 50_000_000


def to_json(document: object) -> bytes:
    """Arrays are written directly; NaN becomes null."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def json_labels(labels: Labels) -> Any:
    return pl.Series(labels).replace(DROPPED, None).to_list() if len(labels) and labels.min() == DROPPED else labels


def _ids(model: Model, rows: Rows) -> pl.Series | None:
    wanted = model.preparation.id_column
    if wanted is None or not isinstance(rows, Table):
        return None
    return next((row_ids(column) for column in rows.frame if name_key(column.name) == name_key(wanted)), None)


def predict(head: ModelHead, model: Model, rows: Rows, options: PredictOptions, run: Run) -> bytes:
    encoded, kept, notices = model.preparation.encode(rows, run)
    prepared, n = model.preparation.transform(encoded, run), len(encoded if kept is None else rows)
    labels, distances = model.rule.apply(prepared, run)
    if kept is not None:
        labels, distances = among_all(labels, kept, n), among_all(distances, kept, n)
    ids = _ids(model, rows) if model.preparation.id_column else None
    extras: dict[str, Any] = {}
    if "all_distances" in options.include:
        if n * len(model.centres) > MOST_REPLY_CELLS:
            raise TooLargeError(
                "reply_too_large",
                f"all_distances would hold over {MOST_REPLY_CELLS} numbers. Send fewer rows at a time.",
            )
        extras["all_distances"] = among_all(model.rule.all_distances(prepared, run), kept, n)
    if options.format != "json":
        frame = labelled(ids, labels, distances, head.cluster_names)
        if "all_distances" in extras:
            frame = frame.hstack(
                pl.DataFrame(
                    extras["all_distances"], [f"distance_{c}" for c in model.cluster_ids], orient="row"
                ).fill_nan(None)
            )
        return b"".join(as_file(frame, options.format))
    if "names" in options.include:
        extras["names"] = list(map(head.cluster_names.get, labels.tolist()))
    if ids is not None:
        extras["ids"] = ids.to_list()
    reply: dict[str, Any] = {
        "model_id": head.id,
        "labels": labels if kept is None else json_labels(labels),
        "distances": distances,
        "warnings": notices,
    }
    return to_json(reply | extras)


def predict_stored(head: ModelHead, source: Source, options: PredictOptions, blobs: Blobs, run: Run) -> bytes:
    """For another process, which has neither the model nor the rows in memory."""
    return predict(head, Model.from_plain(artifacts.load(blobs, head.artifact)), source.load(blobs), options, run)
