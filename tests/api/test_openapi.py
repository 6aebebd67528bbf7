import json
from pathlib import Path

import jsonschema
import pytest

from tests.harness import ok
from tests.samples import SIX

SPEC = json.loads((Path(__file__).parents[2] / "openapi" / "openapi.json").read_text())
OPERATIONS = [
    (path, method, operation) for path, methods in SPEC["paths"].items() for method, operation in methods.items()
]
EXAMPLES = [
    pytest.param(path, method, operation, example["value"], id=f"{method} {path} {name}")
    for path, method, operation in OPERATIONS
    for name, example in operation.get("requestBody", {})
    .get("content", {})
    .get("application/json", {})
    .get("examples", {})
    .items()
]


def validate(document, content):
    jsonschema.validate(document, content["application/json"]["schema"] | {"components": SPEC["components"]})


def test_the_file_is_what_the_server_serves(server):
    assert ok(server.get("/openapi.json")) == SPEC, "run make openapi"


@pytest.mark.parametrize(("path", "method", "operation", "example"), EXAMPLES)
def test_each_example_works_and_its_reply_fits_the_schema(server, path, method, operation, example):
    validate(example, operation["requestBody"]["content"])
    rows = [row * 2 for row in SIX]
    ids = {"model_id": server.fit(rows, k=2)["id"], "dataset_id": server.upload(rows), "name": "example"}
    response = server.request(
        method, path.format(**ids), content=json.dumps(example).replace("MODEL_ID", ids["model_id"])
    )
    validate(ok(response), operation["responses"][str(response.status_code)]["content"])


def test_every_error_is_a_problem():
    for _, _, operation in OPERATIONS:
        for status, response in operation["responses"].items():
            assert (list(response.get("content", [])) == ["application/problem+json"]) == (status >= "400")
