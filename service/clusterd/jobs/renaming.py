"""Names for a model and its clusters: the only part of a model that changes."""

from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, Field

from clusterd.errors import InvalidInputError, listed, quoted
from clusterd.jobs.documents import ModelDocument, cluster_names, summary_of
from clusterd.jobs.options import STRICT, Name


class ClusterName(BaseModel):
    model_config = ConfigDict(strict=True)  # other fields pass, so that a model's clusters can be edited and sent back

    id: int
    name: Name | None


class Renaming(BaseModel):
    model_config = STRICT

    name: Name | None = None
    clusters: list[ClusterName] | dict[str, Name | None] = Field(
        [], description='[{"id": 0, "name": "..."}], or {"0": "..."}.'
    )


def renamed(renaming: Renaming, stored: bytes) -> tuple[bytes, dict[str, Any], dict[int, str]]:
    document: ModelDocument = orjson.loads(stored)
    if "name" in renaming.model_fields_set:
        document["name"] = renaming.name
    asked = renaming.clusters
    names = asked if isinstance(asked, dict) else {str(cluster.id): cluster.name for cluster in asked}
    clusters = {str(cluster["id"]): cluster for cluster in document["clusters"]}
    for key, name in names.items():
        if key not in clusters:
            raise InvalidInputError(
                "unknown_cluster",
                f"There is no cluster {quoted(key)}. The model has {listed(list(map(int, clusters)), 10)}.",
            )
        clusters[key]["name"] = name or None
    return orjson.dumps(document), summary_of(document), cluster_names(document)
