"""Labels new rows with a stored model."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Floats, Labels
from clusterd.core.run import Run
from clusterd.errors import Notice, TooLargeError, notice, quoted
from clusterd.insight.anomalies import anomaly_scores
from clusterd.insight.explanations import all_distances, explain
from clusterd.model.model import Model
from clusterd.operations.own_rows import write_own_rows
from clusterd.preprocess.encoding import Encoded
from clusterd.schemas.options import PredictOptions
from clusterd.schemas.replies import to_json
from clusterd.storage.artifacts import load_model
from clusterd.storage.blobs import Blobs
from clusterd.storage.results import ModelHead
from clusterd.storage.row_source import RowSource
from clusterd.tables.names import find_column
from clusterd.tables.rows import Rows, Table, as_table, column_names, name_key
from clusterd.tables.spreadsheet import require_sheet_rows
from clusterd.tables.writers import DROPPED, among_all, as_file, labelled, row_ids

MOST_REPLY_CELLS = 50_000_000


def json_labels(labels: Labels) -> Any:
    """Returns the labels with null for a row that was dropped."""
    has_dropped = len(labels) and labels[labels.argmin()] == DROPPED  # `min` would take 4% of a one-row predict
    return pl.Series(labels).replace(DROPPED, None).to_list() if has_dropped else labels


class Answer(NamedTuple):
    """A reply's body. A file has no place for its `warnings`."""

    content: bytes
    warnings: Sequence[Notice]


def _ids(model: Model, rows: Rows, asked: str | None) -> pl.Series | None:
    """Returns the column that the request names, or else the one that the model had its ids in."""
    if asked is not None:
        return row_ids(as_table(rows).frame[find_column(asked, column_names(rows), "id_column")])
    preprocessor = model.preprocessor
    is_laid_out = isinstance(rows, Table) or (not preprocessor.named and rows.shape[1:] == (preprocessor.n_columns,))
    if preprocessor.id_column is None or not is_laid_out:
        return None
    wanted = name_key(preprocessor.id_column)
    return next((row_ids(column) for column in as_table(rows).frame if name_key(column.name) == wanted), None)


def _ids_missing(id_column: str) -> Notice:
    message = (
        f"The model's rows had their ids in {quoted(id_column)}, which these rows lack, so the labels have no ids and "
        "follow the rows' order. If another column holds the ids, name it in id_column."
    )
    return notice("ids_missing", message, "id_column")


def _extras(
    model: Model,
    encoded: Encoded,
    prepared: Floats,
    labels: Labels,
    distances: Doubles,
    options: PredictOptions,
    run: Run,
) -> dict[str, Any]:
    """Returns an array, or for explanations a list, with an entry for each prepared row."""
    extras: dict[str, Any] = {}
    if "anomaly" in options.include:
        contamination = options.contamination or model.contamination
        extras["anomaly_scores"] = anomaly_scores(model, encoded, prepared, labels, distances, contamination, run)
    k = len(model.sizes)
    for extra, cells in {"all_distances": k, "explanation": k + 10 * prepared.shape[1]}.items():
        if extra in options.include and len(prepared) * cells > MOST_REPLY_CELLS:
            raise TooLargeError(
                "reply_too_large",
                f"With {extra}, this model takes {MOST_REPLY_CELLS // cells} rows at a time. Send fewer.",
            )
    if "all_distances" in options.include:
        extras["all_distances"] = all_distances(model, encoded, prepared, run)
    if "explanation" in options.include:
        extras["explanation"] = np.array(explain(model, encoded, prepared, labels, run), object)
    return extras


def _with_extras(frame: pl.DataFrame, extras: dict[str, Any], model: Model) -> pl.DataFrame:
    if "anomalies" in extras:
        scores = pl.Series(extras["anomaly_scores"], nan_to_null=True)
        frame = frame.with_columns(anomaly_score=scores, anomaly=extras["anomalies"])
    if "all_distances" in extras and len(model.sizes):
        names = [f"distance_{cluster}" for cluster in model.cluster_ids]
        frame = frame.hstack(pl.DataFrame(extras["all_distances"], names, orient="row").fill_nan(None))
    return frame


class _Assigned(NamedTuple):
    """An entry for each row, dropped ones too."""

    labels: Labels
    distances: Doubles
    extras: dict[str, Any]
    notices: Sequence[Notice]


def _assign(model: Model, rows: Rows, options: PredictOptions, run: Run) -> _Assigned:
    encoded = model.preprocessor.encode(rows, run)
    prepared = model.preprocessor.prepare(encoded, model.predictor, run)
    labels, distances = model.predictor.predict(prepared, run)
    extras = _extras(model, encoded, prepared, labels, distances, options, run) if options.include else {}

    if (kept := encoded.kept) is not None:
        n = model.preprocessor.count_rows(rows)
        labels = among_all(labels, kept, n)
        distances = among_all(distances, kept, n)
        extras = {name: among_all(values, kept, n) for name, values in extras.items()}
    if "anomaly_scores" in extras:
        extras["anomalies"] = extras["anomaly_scores"] > 1
    return _Assigned(labels, distances, extras, encoded.notices)


def predict(head: ModelHead, model: Model, rows: Rows, options: PredictOptions, run: Run) -> Answer:
    """Returns the rows' labels, as JSON or as a file of their own."""
    labels, distances, extras, notices = _assign(model, rows, options, run)

    id_column, ids = model.preprocessor.id_column, _ids(model, rows, options.id_column)
    # One row's JSON reply cannot be matched to the wrong row.
    if id_column and ids is None and (len(labels) > 1 or options.format != "json"):
        notices = [*notices, _ids_missing(id_column)]
    if options.format != "json":
        if id_column and ids is None:  # row numbers would pass for other rows' ids
            ids = pl.repeat(None, len(labels), dtype=pl.String, eager=True)
        frame = _with_extras(labelled(ids, labels, distances, head.cluster_names), extras, model)
        return Answer(b"".join(as_file([frame], frame.height, options.format)), notices)

    if "explanation" in extras:
        extras["explanation"] = extras["explanation"].tolist()
    if "names" in options.include:
        extras["names"] = list(map(head.cluster_names.get, labels.tolist()))
    if ids is not None:
        extras["ids"] = ids.to_list()
    shown = json_labels(labels)
    document = {"model_id": head.id, "labels": shown, "distances": distances, "warnings": notices, **extras}
    return Answer(to_json(document), notices)


def predict_source(
    head: ModelHead, model: Model, source: RowSource, options: PredictOptions, blobs: Blobs, run: Run
) -> Answer:
    """Returns the labels of a request's rows or of a dataset, beside those rows if `include` asks for them."""
    rows = source.load(blobs)
    if options.format == "xlsx":
        require_sheet_rows(source.n)
    if "rows" not in options.include or options.format == "json":
        return predict(head, model, rows, options, run)

    labels, distances, extras, notices = _assign(model, rows, options, run)
    if len(labels) != source.n:  # a flat list was one row
        source = RowSource.of(np.atleast_2d(np.asarray(rows)))
    added = _with_extras(labelled(None, labels, distances, head.cluster_names)["cluster", "name"], extras, model)
    file = BytesIO()
    write_own_rows(file, source, source.n, lambda some: added[some.start : some.stop], options.format, blobs)
    return Answer(file.getvalue(), notices)


def predict_stored(head: ModelHead, source: RowSource, options: PredictOptions, blobs: Blobs, run: Run) -> Answer:
    """Predicts in another process, which has neither the model nor the rows in memory."""
    return predict_source(head, load_model(blobs, head.artifact), source, options, blobs, run)
