"""Typed formats: .npy, Parquet and Arrow IPC."""

import io
import math
import tokenize
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.lib import format as npy

from clusterd.errors import InvalidInputError, TooLargeError, UnreadableError
from clusterd.tables.columns import typed_table
from clusterd.tables.originals import Original
from clusterd.tables.readers.options import Hints, Upload
from clusterd.tables.rows import ROW_NAMES, require_size

PANDAS_INDEX = "__index_level_0__"


def too_large(what: str, limit: int) -> TooLargeError:
    """Returns the refusal of something that is past the limit on bytes."""
    return TooLargeError("body_too_large", f"{what} is past the limit of {limit} bytes. Send it as parts of a dataset.")


def require_unpacked_within(frame: pl.DataFrame, what: str, limit: int) -> None:
    """Refuses a frame past the limit. Repeated text and lists pack into far fewer bytes than their cells suggest."""
    if frame.estimated_size() > limit:
        raise too_large(f"{what}, once unpacked,", limit)


def read_npy(content: bytes, hints: Hints) -> Upload:
    """Reads the header and views the bytes, so nothing is unpickled and no claimed size is allocated."""
    stream = io.BytesIO(content)
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError):
        raise UnreadableError("invalid_npy", "The body is not a .npy file. Write it with numpy.save.") from None
    if dtype.kind not in "fiu":
        raise InvalidInputError(
            "non_numeric_value",
            f"Non-numeric values: the array's type is {dtype.name}. Save an array of floats or integers.",
        )
    if len(shape) not in (1, 2):
        raise InvalidInputError(
            "invalid_data", f"The array has {len(shape)} dimensions. Reshape it to rows by columns."
        )
    promised = math.prod(shape) * dtype.itemsize
    present = len(content) - stream.tell()
    if promised != present or min(shape) < 0:
        raise UnreadableError(
            "invalid_npy",
            f"The .npy header promises {promised} bytes, but {present} follow. "
            "Send the whole file, with --data-binary.",
        )
    require_size(shape[0], math.prod(shape[1:]))
    array = np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran_order else "C")
    with np.errstate(over="ignore"):
        return Upload(np.require(array, np.float32 if np.can_cast(dtype, np.float32) else np.float64, ["C", "A"]), {})


def _read_frame(name: str, scan: Callable[[], pl.LazyFrame], hints: Hints) -> Upload:
    try:
        lazy = scan()
        if 4 * len(lazy.collect_schema()) * lazy.select(pl.len()).collect().item() > hints.max_bytes:
            raise too_large(f"The {name} table, once unpacked,", hints.max_bytes)
        frame = lazy.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise UnreadableError(
            "invalid_file",
            f"The body is not a whole {name} file, or has a column of a rare type, such as an interval. "
            "Send it with --data-binary or as a form's file, and cast such a column to numbers or text.",
        ) from None
    require_unpacked_within(frame, f"The {name} table", hints.max_bytes)
    table = typed_table(frame.rename({PANDAS_INDEX: ROW_NAMES}, strict=False).get_columns(), hints.decimal)
    is_unchanged = table.frame.schema == frame.schema and table.frame.equals(frame)
    return Upload(table, {}, original=None if is_unchanged else lambda: Original.of_columns(frame))


def read_parquet(content: bytes, hints: Hints) -> Upload:
    """Reads a Parquet file."""
    return _read_frame("Parquet", lambda: pl.scan_parquet(content), hints)


def read_arrow(content: bytes, hints: Hints) -> Upload:
    """Reads an Arrow IPC file or stream."""
    is_file = content.startswith(b"ARROW1")
    return _read_frame("Arrow", lambda: pl.scan_ipc(content) if is_file else pl.read_ipc_stream(content).lazy(), hints)
