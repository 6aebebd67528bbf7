"""Nothing may compile during a request, so warming up must cover every kernel for every kind of input."""

import sys

import numpy as np
from numba.core.dispatcher import Dispatcher

from clusterd.core.algorithms.base import Spec
from clusterd.core.arrays import Points
from clusterd.core.fitting import fit
from clusterd.core.run import Run
from clusterd.core.warmup import FITTING, warm_up


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("clusterd.core.kernels.")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    return {(kernel.__name__, str(signature)) for kernel in kernels for signature in kernel.signatures}


def test_warming_up_leaves_nothing_to_compile(rng):
    warm_up(FITTING)
    before = compiled()
    for precision in (np.float32, np.float64):
        for shape in [(1, 1), (50, 1), (300, 2), (30_000, 3), (4000, 70)]:
            rows = np.asfortranarray(rng.normal(size=shape) * 0.7 ** np.arange(shape[1]), precision)
            for weights in (None, rng.integers(1, 3, len(rows))):
                for spec in (Spec(), Spec(k=1), Spec(k=min(len(rows), 40), algorithm="lloyd", n_init=1, max_iter=3)):
                    found = fit(
                        Points.of(rows.round() if weights is None else rows, weights),
                        spec if weights is not None else Spec(k=1),
                        Run(2),
                    )
                    found.predictor.predict(rows[:3], Run())
                    found.predictor.all_distances(rows[:3], Run())
    assert compiled() == before
