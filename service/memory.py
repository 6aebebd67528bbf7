"""How much memory this process may count on."""

import os
import resource
from pathlib import Path

CGROUP_V1 = "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
CGROUP_V2 = "/sys/fs/cgroup", "memory.max"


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
    ceilings = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *_cgroup_limits(), *(limit for limit in ceilings if limit > 0)])
