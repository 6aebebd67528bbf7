"""Checksums of row files, and a memory of the files that have passed, so that repeated fits do not pay for them.

XXH3 runs at the speed of memory, ten times that of SHA-256. It guards against accidents, which is enough here:
unlike an artifact, a row file holds nothing that could run.
"""

import mmap
import os
import time
from functools import lru_cache
from pathlib import Path

import xxhash

# A failing disk changes a file and not its times, so a file that has passed is trusted only this long.
TRUSTED_SECONDS = 600
# Two writes within one tick of a file system's clock leave the same times. Some count in whole seconds.
TICK_SECONDS, COARSE_TICK_SECONDS = 0.02, 2


def checksum_of(path: Path) -> str:
    """Returns the XXH3 digest of a file."""
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:  # which cannot be mapped
            return xxhash.xxh3_128_hexdigest(b"")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return xxhash.xxh3_128_hexdigest(content)


@lru_cache(maxsize=4096)
def _remembered_checksum(path: Path, *identity: float) -> str:
    return checksum_of(path)


def matches(path: Path, checksum: str) -> bool:
    """Returns whether the file has this checksum. It is read again after any write, since that moves its ctime."""
    status, now = path.stat(), time.time()
    tick = COARSE_TICK_SECONDS if status.st_ctime.is_integer() else TICK_SECONDS
    if now - status.st_ctime < tick:
        return checksum_of(path) == checksum
    identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _remembered_checksum(path, *identity, now // TRUSTED_SECONDS) == checksum
