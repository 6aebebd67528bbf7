"""The one place that sets Numba's options and its cache folder."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from clusterd.kernel_cache import cache_root, is_usable

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> Path | None:
    """Named by all kernel sources, because Numba misses edits to a callee in another file."""
    here = Path(__file__).parent
    digest = hashlib.sha256(f"{here} {numba.__version__}".encode())
    for source in [*sorted(here.glob("*.py")), here.parent / "arrays.py"]:
        digest.update(source.read_bytes())
    folder = cache_root() / digest.hexdigest()[:16]
    return folder if is_usable(folder) else None


CACHE_FOLDER = _cache_folder()
if CACHE_FOLDER:
    setattr(numba.config, "CACHE_DIR", str(CACHE_FOLDER))  # noqa: B010 - Numba builds `config` at run time


def _compiler(**options: object) -> Callable[[Function], Function]:
    jit: Callable[..., Any] = numba.njit
    shared = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}

    def compile_lazily(function: Function) -> Function:
        compiled = jit(**shared | options)(function)
        # Numba would compile a callee once more for each constant that it is passed.
        typed = compiled.get_call_template
        compiled.get_call_template = lambda args, named: typed([numba.types.unliteral(arg) for arg in args], named)
        return cast("Function", compiled)

    return compile_lazily


# Called from Python; may allocate.
kernel = _compiler(cache=CACHE_FOLDER is not None)

# Called from kernels only. Counting references to arrays would cost more than the arithmetic.
_INNER = {"_nrt": False, "no_cpython_wrapper": True}
helper = _compiler(**_INNER)
inline = _compiler(**_INNER, forceinline=True)

# A sum that may be reordered, so that it is vectorised. Infinities and NaN keep their meaning.
reduction = _compiler(**_INNER, forceinline=True, fastmath={"reassoc", "contract"})
