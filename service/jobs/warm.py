"""Makes a new process as quick at its first request as at its hundredth."""

import gc

import numpy as np

from service.core.run import Run
from service.core.warmup import FITTING, warm_up
from service.jobs import checks, predicting  # noqa: F401 - what calls will be unpickled from
from service.jobs.execute import select_k
from service.jobs.intake import Body, read_body
from service.jobs.options import SelectOptions


def warm_worker() -> None:
    warm_up(FITTING)
    lines = [
        "a,b,c",
        *(f"{a:.2f},{b:.2f},{'xy'[int(a > 0)]}" for a, b in np.random.default_rng(0).normal(size=(12, 2))),
    ]
    options, rows = read_body(
        Body("\n".join(lines).encode(), "text/csv", False, [("k_max", "2")], 2**20), SelectOptions
    )
    assert rows is not None
    select_k(options, rows, Run())
    gc.freeze()  # Numba's many objects are here to stay, and scanning them would stall a request
