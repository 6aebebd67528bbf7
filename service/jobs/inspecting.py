"""What a reader process does with a stored model or an image. Each returns the bytes of a reply."""

from typing import Annotated, Any, Literal

import orjson
from pydantic import Field

from service.core.run import Run
from service.errors import InvalidInputError
from service.insight import drift, pictures, profile
from service.insight.portable import Part, PortableModel, without_rows
from service.insight.sql import Dialect, to_sql
from service.jobs.assembly import clusters_of
from service.jobs.documents import Metrics, ModelDocument, cluster_names, summary_of, to_json
from service.jobs.execute import load_model
from service.jobs.intake import Body, Source, options_from
from service.jobs.options import ImageOptions, Name, validated
from service.storage import artifacts
from service.storage.blobs import Blobs
from service.storage.ids import new_id, timestamp
from service.storage.results import ModelHead, NewModel
from service.tables.features import Ignored
from service.tables.readers.json_rows import parse

ExportFormat = Literal["joblib", "json", "sql"]


class Description(Part):
    """What the fit reported."""

    name: Name | None
    n_rows: Annotated[int, Field(ge=1, le=2**53)]
    inertia: Annotated[float, Field(ge=0)]
    n_iter: Annotated[int, Field(ge=0, le=2**53)]
    converged: bool
    metrics: Metrics
    ignored: list[Ignored]
    options: dict[str, Any]


class Export(PortableModel):
    format: Literal["clusterd-model"]
    version: Literal[1]
    cluster_names: dict[str, Name]
    description: Description


def profile_of(head: ModelHead, blobs: Blobs, run: Run) -> bytes:
    return to_json(profile.profile(head.id, load_model(blobs, head.artifact), head.cluster_names))


def projection_of(head: ModelHead, method: pictures.Method, limit: int, blobs: Blobs, run: Run) -> bytes:
    return to_json(pictures.projection(head.id, load_model(blobs, head.artifact), head.cluster_names, method, limit))


def history_of(head: ModelHead, blobs: Blobs, run: Run) -> bytes:
    return to_json(pictures.history(head.id, load_model(blobs, head.artifact)))


def drift_of(head: ModelHead, source: Source, blobs: Blobs, run: Run) -> bytes:
    return to_json(drift.drift(head.id, load_model(blobs, head.artifact), source.load(blobs), run))


def chart_of(head: ModelHead, chart: str, image_format: str, blobs: Blobs, run: Run) -> bytes:
    from service.insight.charts import model_chart  # matplotlib takes half a second to import

    return model_chart(load_model(blobs, head.artifact), head.cluster_names, chart, image_format)


def curves_of(selection: bytes, image_format: str, run: Run) -> bytes:
    from service.insight.charts import selection_chart

    return selection_chart(orjson.loads(selection), image_format)


def export_of(
    head: ModelHead, document: bytes, export_format: ExportFormat, dialect: Dialect, table: str, blobs: Blobs, run: Run
) -> bytes:
    model = load_model(blobs, head.artifact)
    if export_format == "sql":
        return to_sql(model, dialect, table).encode()
    description = {key: value for key, value in orjson.loads(document).items() if key in Description.model_fields}
    content = without_rows(model) | {
        "cluster_names": {str(cluster): name for cluster, name in head.cluster_names.items()},
        "description": description,
    }
    return bytes(artifacts.dumps(content)) if export_format == "joblib" else to_json(artifacts.HEADER | content)


def imported(body: Body, blobs: Blobs, run: Run) -> NewModel:
    content = body.opened()[0]
    if content.startswith(b"\x80"):
        raise InvalidInputError(
            "invalid_export", "A joblib file could run code, so it is never opened. Export the model with format=json."
        )
    export = validated(Export, parse(content))
    model, names = export.to_model(), export.cluster_names
    if not set(names) <= set(map(str, model.cluster_ids)):
        raise InvalidInputError("invalid_export", "cluster_names has an id that is no cluster's.")
    document = ModelDocument(
        id=new_id("model"),
        created_at=timestamp(),
        algorithm=model.algorithm,
        k=len(model.sizes),
        features=model.preparation.names,
        clusters=clusters_of(model, {int(cluster): name for cluster, name in names.items()}),
        warnings=[],
        **dict(export.description),  # type: ignore[typeddict-item]
    )
    try:
        encoded = to_json(document)
    except TypeError:
        raise InvalidInputError(
            "invalid_export", "description holds a number too large, or nesting too deep, to store."
        ) from None
    return NewModel(
        document["id"], summary_of(document), cluster_names(document), artifacts.save(blobs, model.to_plain()), encoded
    )


def recoloured(body: Body, as_image: bool, run: Run) -> bytes:
    from service.insight.images import palette, quantize  # only readers need Pillow

    content, _, pairs = body.opened()
    options = validated(ImageOptions, options_from(pairs, ImageOptions))
    arguments = content, options.k, options.effort, options.seed, run
    return quantize(*arguments) if as_image else to_json(palette(*arguments))
