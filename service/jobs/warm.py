"""Makes a new process as quick at its first request as at its hundredth."""

import numpy as np

from service.core.run import Run
from service.core.warmup import FITTING, warm_up
from service.jobs import datasets, exports, inspecting, predicting  # noqa: F401 - what calls will be unpickled from
from service.jobs.execute import select_k
from service.jobs.options import SelectOptions
from service.tables.recipe import Recipe
from service.tables.training import prepare_training


def warm_worker(role: str) -> None:
    warm_up(FITTING)
    if role != "reader":
        training = prepare_training(np.random.default_rng(0).random((8, 2)), Recipe(scale="standard"), Run())
        select_k(SelectOptions(k_max=2), training, training.points, 8, Run())
