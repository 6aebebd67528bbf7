"""How much memory this process may count on, and how long it keeps what it has freed."""

import ctypes
import gc
import os
import platform
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CGROUP_V1 = "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
CGROUP_V2 = "/sys/fs/cgroup", "memory.max"
KEPT_BYTES = 128 * 2**20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _cgroup_limits() -> list[int]:
    """Of our control group and those above it, in either version of the kernel's interface."""
    limits = []
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        root, name = CGROUP_V1 if controllers == "memory" else CGROUP_V2
        files = (Path(root, folder.relative_to("/"), name) for folder in (Path(group), *Path(group).parents))
        limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return limits


def available_bytes() -> int:
    """Returns the least of the machine's memory, the container's limit and this process's own limits."""
    ceilings = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *_cgroup_limits(), *(limit for limit in ceilings if limit > 0)])


def keep_freed() -> None:
    """Keeps freed memory for reuse: on a virtual machine, getting fresh pages can take a third of a fit's time."""
    if _GLIBC:
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            _GLIBC.mallopt(parameter, KEPT_BYTES)


def release_freed() -> None:
    """Gives freed memory back to the operating system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def frozen_heap() -> Iterator[None]:
    """Exempts what the block loads from garbage collection, which then need not scan it during a request."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
