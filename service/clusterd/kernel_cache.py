"""Where compiled kernels are kept. It is apart from the settings so that the core need not import pydantic."""

import os
from pathlib import Path

VARIABLE = "CLUSTERD_CACHE_DIR"


def cache_root() -> Path:
    """Returns the folder that compiled kernels are kept under."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get(VARIABLE) or Path(user_cache, "clusterd"))


def is_usable(folder: Path) -> bool:
    """Creates the folder if need be, and returns whether it can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def fall_back_to(folder: Path) -> None:
    """Makes this process and its children cache in this folder if the usual one is read-only, as in many containers."""
    if not is_usable(cache_root()):
        os.environ[VARIABLE] = str(folder.absolute())
