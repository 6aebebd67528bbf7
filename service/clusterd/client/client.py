"""A method for each thing that the API does. Keyword options are the API's own."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Self
from urllib.parse import quote

import httpx
import numpy as np
from numpy.typing import NDArray

from clusterd.client.payloads import Rows, request_of
from clusterd.client.results import Cluster, Dataset, Document, Model, Prediction, Selection, as_labels
from clusterd.client.transport import ApiError, NoServerError, Progress, Transport
from clusterd.client.values import INDEX, is_pandas

DEFAULT_URL = "http://127.0.0.1:8000"
ARRAYS = {"distances": float, "anomaly_scores": float, "all_distances": float, "anomalies": bool}


def _id(model: Model | str) -> str:
    return model if isinstance(model, str) else model.id


def _path(model: Model | str) -> str:
    return f"/models/{quote(_id(model), safe='')}"


def _model(document: Document, labels: NDArray[np.int32] | None = None) -> Model:
    return Model.of(document, clusters=list(map(Cluster.of, document["clusters"])), labels=labels)


class Client:
    """`url` and `api_key` default to CLUSTERD_URL and CLUSTERD_API_KEY. A model is a `Model`, an id or an alias."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retries: int = 6, timeout: float = 600
    ) -> None:
        url = url or os.environ.get("CLUSTERD_URL") or DEFAULT_URL
        api_key = api_key or os.environ.get("CLUSTERD_API_KEY")
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        http = httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            headers=headers,
            timeout=httpx.Timeout(timeout, connect=5),
        )
        self._transport = Transport(http, retries)

    def close(self) -> None:
        """Closes the connections to the server."""
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _expected(self, target: Model | Dataset | str | None, rows: Rows) -> list[str] | None:
        """Names the columns that a model or a dataset takes, if the rows are a Series: a row or else a column."""
        if target is None or not is_pandas(rows, "Series"):
            return None
        if isinstance(target, Dataset):
            return [column["name"] for column in target.columns]
        model = self.model(target) if isinstance(target, str) else target
        return [*model.features, *([INDEX] if model.document["options"].get("id_column") == INDEX else [])]

    def _send(
        self,
        path: str,
        rows: Rows,
        options: Mapping[str, Any],
        target: Model | Dataset | str | None = None,
        *,
        repeatable: bool = True,
    ) -> httpx.Response:
        with request_of(rows, options, self._expected(target, rows)) as arguments:
            return self._transport.request("POST", path, repeatable=repeatable, **arguments)

    def fit(self, rows: Rows, k: int | str | None = None, *, progress: Progress | None = None, **options: Any) -> Model:
        """Fits and stores a model. `progress` is called with the share done."""
        with request_of(rows, options | {"k": k}) as arguments:
            document = self._transport.run_job("/models", arguments, progress)
        return _model(document, self.labels(document["id"]))

    def select_k(self, rows: Rows, *, progress: Progress | None = None, **options: Any) -> Selection:
        """Recommends a number of clusters."""
        with request_of(rows, options) as arguments:
            return Selection.of(self._transport.run_job("/k-selection", arguments, progress))

    def predict(self, model: Model | str, rows: Rows, **options: Any) -> Prediction:
        """Labels rows with a stored model."""
        document = self._send("/predict", rows, options | {"model_id": model}, model).json()
        arrays: Document = {name: np.array(document[name], kind) for name, kind in ARRAYS.items() if name in document}
        return Prediction.of(document, labels=as_labels(document["labels"]), **arrays)

    def predict_rows(self, model: Model | str, rows: Rows, file_format: str = "csv", **options: Any) -> bytes:
        """Returns a "csv", "xlsx" or "parquet" file of the rows as they came, plus `cluster` and `name`."""
        include = options.get("include") or []
        extras = include.split(",") if isinstance(include, str) else include
        options |= {"model_id": model, "include": ["rows", *extras], "format": file_format}
        return self._send("/predict", rows, options, model).content

    def drift(self, model: Model | str, rows: Rows, **options: Any) -> Document:
        """Compares rows with a model's training rows."""
        return dict(self._send(f"{_path(model)}/drift", rows, options, model).json())

    def upload(self, rows: Rows, **options: Any) -> Dataset:
        """Stores rows as a dataset, which stands for them wherever rows are taken."""
        return Dataset.of(self._send("/datasets", rows, options, repeatable=False).json())

    def append(self, dataset: Dataset, rows: Rows, **options: Any) -> Dataset:
        """Adds rows to a dataset as one more part."""
        return Dataset.of(self._send(f"/datasets/{dataset.id}/parts", rows, options, dataset, repeatable=False).json())

    def dataset(self, dataset_id: str) -> Dataset:
        """Fetches a dataset's description."""
        return Dataset.of(self._transport.json("GET", f"/datasets/{quote(dataset_id, safe='')}"))

    def aggregate(self, log: Rows, by: str, *, progress: Progress | None = None, **options: Any) -> Dataset:
        """Turns a log into a stored dataset with a row for each value of `by`. Rows are stored only meanwhile."""
        if isinstance(log, Dataset):
            with request_of(log, options | {"by": by}) as arguments:
                del arguments["files"]["dataset_id"]  # the path names it
                return Dataset.of(self._transport.run_job(f"/datasets/{log.id}/aggregate", arguments, progress))

        stored = self.upload(log, **{name: options.get(name) for name in ("encoding", "delimiter", "decimal", "sheet")})
        try:
            return self.aggregate(stored, by, progress=progress, **options)
        finally:
            with suppress(ApiError, NoServerError):  # which must not hide the outcome
                self.delete(stored)

    def rows(self, dataset: Dataset | str, file_format: str = "csv") -> bytes:
        """Fetches a dataset's rows as a "csv" or "parquet" file."""
        path = f"/datasets/{quote(dataset if isinstance(dataset, str) else dataset.id, safe='')}/rows"
        return self._transport.request("GET", path, params={"format": file_format}).content

    def model(self, model: Model | str) -> Model:
        """Fetches a stored model."""
        return _model(self._transport.json("GET", _path(model)))

    def models(self) -> Iterator[Document]:
        """Yields the models' summaries, newest first."""
        cursor = ""
        while cursor is not None:
            page = self._transport.json("GET", "/models", params={"cursor": cursor})
            yield from page["items"]
            cursor = page["next"]

    def labels(self, model: Model | str) -> NDArray[np.int32]:
        """Returns the training rows' labels. Noise is -1, and a row that was dropped -2."""
        return np.asarray(np.load(io.BytesIO(self.download(model, "labels", format="npy"))))

    def labelled_rows(self, model: Model | str, file_format: str = "csv") -> bytes:
        """Returns the training rows as `predict_rows` does, if the model was fitted to a dataset that still exists."""
        return self.download(model, "labels", include="rows", format=file_format)

    def profile(self, model: Model | str) -> Document:
        """Returns what sets each cluster apart."""
        return self._transport.json("GET", f"{_path(model)}/profile")

    def projection(self, model: Model | str, method: str = "pca") -> Document:
        """Returns a sample of the training rows, placed on a plane."""
        return self._transport.json("GET", f"{_path(model)}/projection", params={"method": method})

    def download(self, model: Model | str, what: str, **parameters: str) -> bytes:
        """Fetches "labels", "export", "history" or "plots/NAME", as in `download(model, "export", format="sql")`."""
        return self._transport.request("GET", f"{_path(model)}/{what}", params=parameters).content

    def import_model(self, exported: bytes) -> Model:
        """Stores a model from its export."""
        return _model(self._transport.json("POST", "/models/import", content=exported, repeatable=False))

    def rename(
        self, model: Model | str, name: str | None = None, clusters: Mapping[int, str | None] | None = None
    ) -> Model:
        """Names a model, or its clusters by their ids."""
        changes: Document = {"clusters": {str(key): value for key, value in (clusters or {}).items()}}
        if name is not None:
            changes["name"] = name
        return _model(self._transport.json("PATCH", _path(model), json=changes))

    def set_alias(self, name: str, model: Model | str) -> None:
        """Points an alias at a model."""
        self._transport.request("PUT", f"/aliases/{quote(name, safe='')}", json={"model_id": _id(model)})

    def delete(self, stored: Model | Dataset | str) -> None:
        """Deletes a model or a dataset."""
        path = f"/datasets/{stored.id}" if isinstance(stored, Dataset) else _path(stored)
        self._transport.request("DELETE", path, repeatable=False)

    def palette(self, image: str | os.PathLike[str] | bytes, k: int = 8) -> list[Document]:
        """Returns an image's k main colours."""
        return list(self._send("/palette", image, {"k": k}).json()["colors"])

    def quantize(self, image: str | os.PathLike[str] | bytes, k: int = 8) -> bytes:
        """Returns the image in k colours, as a PNG."""
        return self._send("/quantize", image, {"k": k}).content
