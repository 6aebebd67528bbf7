"""What FastAPI cannot see of the interface: bodies that are read by hand, and what each error means."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, create_model

from clusterd.api.job_documents import Job
from clusterd.api.problems import MEDIA_TYPE
from clusterd.tables.readers.options import FileOptions
from clusterd.tables.writers import MEDIA_TYPES

Schema = dict[str, Any]
Cell = float | str | bool | None

MEANINGS = {
    "400": "The body is unreadable.",
    "401": "The server has API keys, and the request has none of them.",
    "403": "The request's origin or host is not allowed.",
    "404": "Something that the request names does not exist.",
    "409": "The request does not fit the present state.",
    "413": "The body, or the memory that it needs, is past a limit.",
    "415": "The body's format is unknown.",
    "422": "The rows or options cannot be used.",
    "429": "The queue is full; see Retry-After.",
    "500": "Stored data is damaged, or the service failed.",
    "503": "The server is starting or stopping, or its database does not answer.",
    "507": "The server's disk is full.",
}
BINARY = {"schema": {"type": "string", "format": "binary"}}
ACCEPTED: dict[int | str, Schema] = {202: {"model": Job, "description": "Queued. Location names the job."}}
FILES: dict[int | str, Schema] = {200: {"content": dict.fromkeys(MEDIA_TYPES.values(), BINARY)}}
TABLE_FILES: dict[int | str, Schema] = {200: {"content": {MEDIA_TYPES["csv"]: BINARY, MEDIA_TYPES["parquet"]: BINARY}}}
IMAGES: dict[int | str, Schema] = {200: {"content": dict.fromkeys(["image/svg+xml", "image/png"], BINARY)}}
ROW_FILES = (
    "text/csv",
    "application/x-npy",
    "application/vnd.apache.parquet",
    "application/vnd.apache.arrow.file",
    "application/x-ndjson",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
)
WAITING = {
    "Prefer": "`respond-async` for a 202 at once, or `wait=N` for one after N seconds.",
    "Idempotency-Key": "Repeating a request with the same key gives the same job.",
}

POINTS: list[list[float]] = [[1, 2], [1.5, 1.8], [1, 0.6], [8, 8], [9, 11], [8.5, 9]]
RECORDS = [{"customer_id": f"c{i}", "visits": visits, "spend": spend} for i, (visits, spend) in enumerate(POINTS)]
EXAMPLES: dict[str, dict[str, Schema]] = {
    "FitOptions": {"matrix": {"data": POINTS, "k": 2}, "records": {"data": RECORDS, "k": 2, "name": "customers"}},
    "SelectOptions": {"matrix": {"data": POINTS, "k_max": 4}},
    "PredictOptions": {"matrix": {"model_id": "MODEL_ID", "data": [[1, 1], [9, 9]]}},
    "DatasetOptions": {"matrix": {"data": POINTS, "name": "points"}},
    "FileOptions": {"matrix": {"data": POINTS}},
    "DriftOptions": {"matrix": {"data": POINTS}},
    "Renaming": {"names": {"name": "customers", "clusters": [{"id": 0, "name": "occasional"}]}},
    "Target": {"model": {"model_id": "MODEL_ID"}},
}
_bodies: dict[str, type[BaseModel]] = {}


def _json_content(model: type[BaseModel], examples_of: type[BaseModel]) -> Schema:
    _bodies[model.__name__] = model
    examples = {name: {"value": value} for name, value in EXAMPLES.get(examples_of.__name__, {}).items()}
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}, "examples": examples}}


def takes_json(model: type[BaseModel]) -> Schema:
    """Describes a body that is JSON alone."""
    return {"requestBody": {"required": True, "content": _json_content(model, model)}}


def exports(model: type[BaseModel]) -> dict[int | str, Schema]:
    """Describes a reply that is this model as JSON, or a file."""
    return {
        200: {
            "content": _json_content(model, model)
            | dict.fromkeys(["application/octet-stream", "application/sql"], BINARY)
        }
    }


def takes_file(options: type[BaseModel], media_types: tuple[str, ...]) -> Schema:
    """Describes a file as the body with options in the query, or both in a form."""
    fields = options.model_json_schema()["properties"]
    form = {"type": "object", "required": ["file"], "properties": {"file": BINARY["schema"], **fields}}
    return {
        "requestBody": {
            "required": True,
            "content": dict.fromkeys(media_types, BINARY) | {"multipart/form-data": {"schema": form}},
        },
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()],
        "responses": {status: {} for status in ("400", "413", "415", "422")},
    }


def takes_rows(options: type[FileOptions], *, queued: bool = False) -> Schema:
    """Describes rows in any of the ways that they may be sent. `queued` is for a route that runs a job."""
    request = create_model(
        options.__name__.replace("File", "Part").replace("Options", "Request"),
        __base__=options,
        data=(
            list[list[Cell]] | list[float] | list[dict[str, Cell | list[float]]] | dict[str, list[Cell]] | None,
            Field(None, description="A matrix, a flat list of numbers, a list of records, or an object of columns."),
        ),
        columns=(list[str] | None, Field(None, description="Names for a matrix's columns, which make it a table.")),
        index=(list[str | int] | None, Field(None, description="A table's row ids.")),
    )
    extra = takes_file(options, ROW_FILES)
    extra["requestBody"]["content"] = _json_content(request, options) | extra["requestBody"]["content"]
    return _as_job(extra) if queued else extra


def takes_job_options(options: type[BaseModel]) -> Schema:
    """Describes a job that takes no rows, and whose options come as JSON, in the query or in a form."""
    extra = takes_file(options, ())
    form = {"schema": {"$ref": f"#/components/schemas/{options.__name__}"}}
    extra["requestBody"] = {"content": _json_content(options, options) | {"multipart/form-data": form}}
    return _as_job(extra)


def _as_job(extra: Schema) -> Schema:
    """Adds the headers and the errors that every job has."""
    headers = [
        {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
        for name, text in WAITING.items()
    ]
    errors: Schema = {status: {} for status in ("404", "409", "429")}
    return extra | {"parameters": extra["parameters"] + headers, "responses": extra["responses"] | errors}


def _declare_errors(path: str, method: str, operation: Schema) -> None:
    is_health = path.startswith("/health")
    usual = ["403", "503"] if is_health else ["401", "403", "500", "503", *(["507"] if method != "get" else [])]
    responses = dict.fromkeys(usual) | operation["responses"]
    problem = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    operation["responses"] = {
        status: {"description": MEANINGS[status]} | problem if status in MEANINGS else responses[status]
        for status in sorted(responses)
    }
    if is_health:
        operation["security"] = []


def describe(app: FastAPI) -> Schema:
    """Returns the whole OpenAPI description."""
    spec = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    schemas = spec["components"]["schemas"]
    for name, model in _bodies.items():
        schemas[name] = model.model_json_schema(ref_template="#/components/schemas/{model}")
        schemas |= schemas[name].pop("$defs", {})
    spec["components"]["schemas"] = {
        name: schemas[name] for name in sorted(schemas) if not name.endswith("ValidationError")
    }
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{}, {"key": []}]
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            _declare_errors(path, method, operation)
    return spec
