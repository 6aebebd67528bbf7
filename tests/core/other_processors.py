"""Builds the 8-bit kernels as they are for another processor: `python -m tests.core.other_processors TASK`.

The processor's features come from NUMBA_CPU_FEATURES, or for `emulate` from the second argument.
"""

import sys

import numpy as np
from llvmlite import ir

from clusterd.core.kernels import vectors
from tests.core.wide_rows import squares, topics

ROWS = topics(np.random.default_rng(0), 4000, 150, groups=100).astype(float)


def search():
    """Prints whether there are byte products, and the inertia that an online search reaches."""
    from clusterd.core.algorithms.kmeans.online import Schedule, search_online
    from clusterd.core.arrays import Points
    from clusterd.core.kernels.products import HAS_BYTES
    from clusterd.core.run import Run

    schedule, rng = Schedule(epochs=3, steps=32, surplus=1), np.random.default_rng(0)
    centres, _ = search_online(Points.of(ROWS), 64, "random", schedule, rng, Run(), is_spherical=False)
    print(int(HAS_BYTES), squares(ROWS, centres).min(axis=1).sum())


def assemble():
    """Prints the machine code of the tile, without running it."""
    from numba import typeof

    from clusterd.core.kernels.quantised import Strip, empty_byte_tiles, empty_quantised, fill_squares

    types = typeof((Strip(empty_quantised(1, 8), np.empty((1, 1), np.float32)), 1, empty_byte_tiles(1, 8))).types
    fill_squares.compile(types)
    print(fill_squares.inspect_asm(types))


def vpdpbusd(builder, name, result, sums, unsigned, signed):
    """The instruction as Intel's manual defines it, in operations that every processor has."""
    assert name == f"x86.avx512.vpdpbusd.{32 * result.count}"
    octets, wide = (ir.VectorType(ir.IntType(bits), 4 * result.count) for bits in (8, 32))
    unsigned, signed = builder.bitcast(unsigned, octets), builder.bitcast(signed, octets)
    terms = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
    for first in range(4):
        sums = builder.add(sums, builder.shuffle_vector(terms, terms, result(list(range(first, wide.count, 4)))))
    return sums


def emulate(features):
    """Prints the largest error of the tile's squared distances, against the same codes in NumPy."""
    vectors.FEATURES, vectors.LANES = features, 32 if "avx512f" in features else 16
    from clusterd.core.kernels import products, quantised

    products._call = vpdpbusd
    found = quantised.quantised(ROWS[:70], quantised.Frame(np.zeros(150), 1.0))
    from tests.core.test_quantised import decoded_squares, table

    strip = quantised.Quantised(*(array[: quantised.STRIP] for array in found))
    print(np.abs(table(strip, found, is_bounded=False) - decoded_squares(found)[: quantised.STRIP]).max())


if __name__ == "__main__":
    {"search": search, "assemble": assemble, "emulate": emulate}[sys.argv[1]](*sys.argv[2:])
