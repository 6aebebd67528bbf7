"""Takes a model away as joblib, JSON or SQL, and brings a JSON export back."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field

from clusterd.core.run import Run
from clusterd.errors import InvalidInputError
from clusterd.insight.anomalies import detector_of
from clusterd.insight.sql import Dialect, to_sql
from clusterd.model.export_schema import PortableModel, Strict
from clusterd.model.stored import read_model, upgraded, write_model
from clusterd.operations.fit import store_model
from clusterd.operations.fit_report import clusters_of
from clusterd.operations.intake import Body
from clusterd.preprocess.features import Ignored
from clusterd.schemas.options import Name
from clusterd.schemas.replies import Metrics, ModelDocument, to_json
from clusterd.schemas.validation import validated
from clusterd.storage import artifacts
from clusterd.storage.artifacts import load_model
from clusterd.storage.blobs import Blobs
from clusterd.storage.ids import new_id, timestamp
from clusterd.storage.results import ModelHead, NewModel
from clusterd.tables.readers.json_rows import parse

ExportFormat = Literal["joblib", "json", "sql"]


class Description(Strict):
    """What the fit reported."""

    name: Name | None
    n_rows: Annotated[int, Field(ge=1, le=2**53)]
    inertia: Annotated[float, Field(ge=0)]
    n_iter: Annotated[int, Field(ge=0, le=2**53)]
    converged: bool
    metrics: Metrics
    ignored: list[Ignored]
    options: dict[str, Any]
    options_given: list[str] | None = None


class Export(PortableModel):
    """A model as JSON, with its clusters' names and what its fit reported."""

    format: Literal["clusterd-model"]
    version: Literal[2]
    cluster_names: dict[str, Name]
    description: Description


def export_of(
    head: ModelHead, document: bytes, export_format: ExportFormat, dialect: Dialect, table: str, blobs: Blobs, run: Run
) -> bytes:
    """Returns a stored model as joblib, JSON or SQL, without its training rows."""
    model = load_model(blobs, head.artifact)
    if export_format == "sql":
        return to_sql(model, dialect, table).encode()

    description = {key: value for key, value in orjson.loads(document).items() if key in Description.model_fields}
    detector = detector_of(model, run) if model.training_data else model.detector
    content = write_model(replace(model, detector=detector, training_data=None)) | {
        "cluster_names": {str(cluster): name for cluster, name in head.cluster_names.items()},
        "description": description,
    }
    return bytes(artifacts.dumps(content)) if export_format == "joblib" else to_json(content)


def imported(body: Body, blobs: Blobs, run: Run) -> NewModel:
    """Checks a JSON export, and stores it as a new model."""
    content = body.opened()[0]
    if content.startswith(b"\x80"):
        raise InvalidInputError(
            "invalid_export", "A joblib file could run code, so it is never opened. Export the model with format=json."
        )

    plain = parse(content)
    export = validated(Export, upgraded(plain) if isinstance(plain, dict) else plain)
    model, names = read_model(export.model_dump()), export.cluster_names
    if not set(names) <= set(map(str, model.cluster_ids)):
        raise InvalidInputError("invalid_export", "cluster_names has an id that is no cluster's.")

    document = ModelDocument(
        id=new_id("model"),
        created_at=timestamp(),
        algorithm=model.algorithm,
        k=len(model.sizes),
        features=model.preprocessor.names,
        clusters=clusters_of(model, {int(cluster): name for cluster, name in names.items()}),
        warnings=[],
        **export.description.model_dump(exclude_unset=True),  # type: ignore[typeddict-item]
    )

    try:
        to_json(document)
    except TypeError:
        raise InvalidInputError(
            "invalid_export", "description holds a number too large, or nesting too deep, to store."
        ) from None
    return store_model(document, model, blobs)
