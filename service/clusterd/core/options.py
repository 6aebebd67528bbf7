"""The options that algorithms take. A request inherits them, so each is declared here alone."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from clusterd.core.arrays import MAX_VALUE, Doubles
from clusterd.core.metrics.distances import SPHERICAL, Metric
from clusterd.core.seeding import Seeding

MAX_K, MAX_SWEEP_K = 16_384, 512

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)
Number = Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]
Count = Annotated[int, Field(ge=1, le=2**40)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
EffortName = Literal["fast", "balanced", "thorough"]


class DistanceOptions(BaseModel):
    """How rows are measured, which preprocessing must know too."""

    model_config = STRICT

    metric: Metric = Field("euclidean", description="haversine is in km. Not every algorithm takes manhattan.")
    eps: float | None = Field(
        None,
        gt=0,
        le=MAX_VALUE,
        description="dbscan's radius; unset, the knee of the k-distances. It turns scale auto to none.",
    )

    @property
    def is_spherical(self) -> bool:
        """Whether rows are unit vectors."""
        return self.metric in SPHERICAL


class AlgorithmOptions(DistanceOptions):
    """None leaves a choice to the rows. An option is refused by every algorithm that does not list it."""

    k: Annotated[int, Field(ge=1, le=MAX_K)] | Literal["auto"] = Field(
        "auto", description="auto chooses as /k-selection does."
    )
    k_min: int = Field(2, ge=1, le=MAX_SWEEP_K, description="The least k that auto may choose.")
    k_max: int | None = Field(
        None, ge=1, le=MAX_SWEEP_K, description="Unset: 10, extended up to 128 while the evidence points higher."
    )
    effort: EffortName = Field("balanced", description="How hard k-means searches.")
    init: Seeding | list[list[Number]] | list[Number] = Field("k-means++", description="Or centres, in your units.")
    n_init: int | None = Field(
        None, ge=1, le=1000, description="Starts: 10 for lloyd (1 from given centres), else by effort."
    )
    max_iter: int = Field(300, ge=1, le=100_000)
    tol: float | None = Field(
        None, ge=0, description="Stop at this relative gain in inertia; 0 runs until no label changes."
    )
    seed: Seed = 0
    time_limit: float | None = Field(None, gt=0, description="Seconds, after which the best result so far is returned.")
    trim: float = Field(0, ge=0, le=0.5, description="The share of farthest rows that does not pull on the centres.")
    min_size: Count | None = Field(None, description="The fewest rows in a cluster.")
    max_size: Count | None = Field(None, description="The most rows in a cluster.")
    min_samples: Count | None = Field(None, description="The rows near a core row, itself included.")
    min_cluster_size: Annotated[int, Field(ge=2, le=2**40)] | None = None
    history: bool = Field(default=False, description="Record the centres of each iteration.")

    @property
    def start(self) -> Seeding | Doubles:
        """`init`, with given centres as a matrix."""
        if isinstance(self.init, str):
            return self.init
        return np.array(self.init, np.float64).reshape(len(self.init), -1)

    @property
    def fixed_k(self) -> int | None:
        """The number of clusters, unless it is left to the rows."""
        if not isinstance(self.init, str):
            return len(self.init)
        return None if self.k == "auto" else self.k

    @property
    def n_clusters(self) -> int:
        """The number of clusters, for an algorithm: k has been chosen by the time that one runs."""
        assert self.fixed_k is not None
        return self.fixed_k

    @property
    def has_size_limits(self) -> bool:
        """Whether clusters must have at least or at most so many rows."""
        return self.min_size is not None or self.max_size is not None
