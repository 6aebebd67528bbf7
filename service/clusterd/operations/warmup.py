"""Makes a new process as quick at its first request as at its hundredth.

A server names this module before it has loaded anything heavy, so the imports wait for the call.
"""


def warm_worker() -> None:
    """Loads the kernels and every operation, and runs a tiny job through them."""
    import numpy as np

    from clusterd.core.run import Run
    from clusterd.core.warmup import warm_up
    from clusterd.operations import datasets, export, insight, job_kinds, predict, select_k  # noqa: F401 - for unpickling
    from clusterd.preprocess.training import prepare_training
    from clusterd.schemas.options import SelectOptions

    warm_up()
    options = SelectOptions(k_max=2, scale="standard")
    data = prepare_training(np.random.default_rng(0).random((8, 2)), options, Run())
    select_k.recommend_k(options, data, data.points, data.points.n, Run())
