"""Names for a model and its clusters: the only part of a model that changes."""

from typing import Any

import orjson

from clusterd.errors import InvalidInputError, listed, quoted
from clusterd.schemas.options import Renaming
from clusterd.schemas.replies import ModelDocument, cluster_names, summary_of


def renamed(renaming: Renaming, stored: bytes) -> tuple[bytes, dict[str, Any], dict[int, str]]:
    """Applies new names to a model's stored document. Returns the document, its summary and its clusters' names."""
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
