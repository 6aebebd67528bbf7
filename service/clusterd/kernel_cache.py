"""Where compiled kernels are kept. It is apart from the settings so that the core need not import pydantic."""

import os
from pathlib import Path

VARIABLE = "CLUSTERD_CACHE_DIR"


def cache_root() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get(VARIABLE) or Path(user_cache, "clusterd"))


def is_usable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def fall_back_to(folder: Path) -> None:
    """For this process and its children, where the usual place is read-only, as it is in many containers."""
    if not is_usable(cache_root()):
        os.environ[VARIABLE] = str(folder.absolute())
