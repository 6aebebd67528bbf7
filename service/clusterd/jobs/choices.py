"""Options in the terms of the layers below, and back again with every choice made."""

from dataclasses import fields, replace
from typing import Any, cast

import numpy as np

from clusterd.core.run import Run
from clusterd.core.seeding import Init
from clusterd.core.spec import Spec
from clusterd.errors import InvalidInputError
from clusterd.jobs.options import ClusteringOptions, FileOptions, FitOptions
from clusterd.tables.recipe import Recipe
from clusterd.tables.training import Training

# Shown by the model in other places, or as long as the rows.
UNLISTED_OPTIONS = {"weights", "truth", "name", *FileOptions.model_fields}


def _shared(options: ClusteringOptions, record: type[Recipe] | type[Spec]) -> dict[str, Any]:
    names = {field.name for field in fields(record)}
    return {name: value for name, value in options if name in names}


def recipe_of(options: ClusteringOptions) -> Recipe:
    return Recipe(**_shared(options, Recipe))


def start_of(options: ClusteringOptions, training: Training, run: Run) -> Init:
    """Given centres are in the caller's units, so they are prepared like rows."""
    centres, preparation = options.centres(), training.preparation
    if centres is None:
        return cast("Init", options.init)
    if centres.shape[1] != len(preparation.features) or any(feature.levels for feature in preparation.features):
        raise InvalidInputError(
            "invalid_option",
            f"init has {centres.shape[1]} value(s) a centre. "
            f"It needs a number for each of the {len(preparation.features)} feature(s), and no categories.",
        )
    return np.asarray(replace(preparation, precision="float64").transform(centres, run), np.float64)


def spec_of(options: ClusteringOptions, training: Training, run: Run) -> Spec:
    k = options.fixed_k if isinstance(options, FitOptions) else None
    chosen: dict[str, Any] = {
        "k": k,
        "init": start_of(options, training, run),
        "measured": None if k else training.measured(),
    }
    return Spec(**_shared(options, Spec) | chosen)


def resolved(options: ClusteringOptions, training: Training, **choices: object) -> dict[str, Any]:
    """Each option that applies, as it was given or chosen."""
    preparation = training.preparation
    chosen = {"scale": training.scale, "missing": preparation.missing, "id_column": preparation.id_column} | choices
    return {
        name: chosen.get(name, value)
        for name, value in options
        if name not in UNLISTED_OPTIONS and options.applies(name)
    }
