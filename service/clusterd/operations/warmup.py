"""Makes a new process as quick at its first request as at its hundredth."""

import numpy as np

from clusterd.core.run import Run
from clusterd.core.warmup import FITTING, warm_up
from clusterd.operations import datasets, export, fit, insight, predict  # noqa: F401 - what calls will be unpickled from
from clusterd.operations.select_k import recommend_k
from clusterd.preprocess.options import PreprocessOptions
from clusterd.preprocess.training import prepare_training
from clusterd.schemas.options import SelectOptions


def warm_worker(role: str) -> None:
    warm_up(FITTING)
    if role != "reader":
        training = prepare_training(np.random.default_rng(0).random((8, 2)), PreprocessOptions(scale="standard"), Run())
        recommend_k(SelectOptions(k_max=2), training, training.points, 8, Run())
