"""A quicker start, and no long pauses after it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What is loaded here stays for good, so the garbage collector need not scan it, now or during a request."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
