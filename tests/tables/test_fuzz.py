"""Files with random damage are read and prepared, or refused by name. `make fuzz` runs many more."""

import contextlib
import os
import random
import time

import numpy as np
import pytest

from clusterd.core.run import Run
from clusterd.errors import ClusterdError
from clusterd.preprocess.options import PreprocessOptions
from clusterd.preprocess.training import prepare_training
from clusterd.tables.description import describe
from clusterd.tables.readers.formats import read
from clusterd.tables.readers.options import Hints
from clusterd.tables.rows import Table, require_finite
from tests.harness import npy
from tests.tables.test_formats import FILES

PIECES = [
    b'"',
    b",",
    b";",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b"-",
    b"e999",
    b"N/A",
    b"Total",
    b"[",
    b"{",
    b"\xff",
    b" ",
    b"0" * 30,
    b"^.*$",
    b"*",
]
# A damaged length in a binary format can abort the library that reads it, which is why a server gives those
# formats a process of their own; tests/api/test_bad_input.py sends them there.
TEXTS = [
    content[: content.find(b"\n", 400) + 1] or content
    for name, content in FILES.items()
    if not name.startswith(("xlsx", "parquet", "arrow", "gzip"))
]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(min(len(content), rng.choice([60, 10**6])) + 1)
        content[at : at + rng.choice([0, 1, 1, 9, 80])] = rng.choice([*PIECES, b"", rng.randbytes(1)])
    return bytes(content)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")  # NumPy mends some headers, and says so
def test_damaged_files_neither_crash_nor_hang():
    rng, read_whole = random.Random(0), 0
    for _ in range(int(os.environ.get("FUZZ_EXAMPLES", 300))):
        content = damaged(rng.choice([*TEXTS, npy(np.eye(3)), b"1,2\n3,4\n5,6\n"]), rng)
        started = time.monotonic()
        try:
            with contextlib.suppress(ClusterdError):
                if (rows := read(content, "", Hints(max_bytes=10**7)).rows) is not None:
                    isinstance(rows, Table) or require_finite(rows)
                    describe(rows, Run())
                    assert np.isfinite(prepare_training(rows, PreprocessOptions(), Run()).points.rows).all()
                    read_whole += 1
        except BaseException as error:
            error.add_note(repr(content[:900]))
            raise
        assert time.monotonic() - started < 60, content
    assert read_whole
