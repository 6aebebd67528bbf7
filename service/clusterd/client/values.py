"""Python, NumPy and pandas values as JSON, with nothing rounded, abbreviated or mistaken for text."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np

# The server takes the column of this name for the rows' ids.
INDEX = "(index)"


def is_pandas(value: Any, *kinds: str) -> bool:
    """Tests for pandas' classes without importing it: whoever holds one has done so."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, kind) for kind in kinds))


def is_sparse(value: Any) -> bool:
    """Tells whether the value is a SciPy sparse matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def is_array(value: Any) -> bool:
    """Tells sequences of any library from single values."""
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    pandas = sys.modules.get("pandas")
    return value is np.ma.masked or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def scalar(value: Any) -> Any:
    """Gives a single value as None, a boolean, a number or text. Anything else comes back as it is."""
    if value is None or type(value) in (str, int, bool):
        return value
    if _is_missing(value):
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()  # as the server reads a typed file's durations
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, Decimal | Fraction):
        return int(value) if math.isfinite(value) and value == int(value) else float(value)  # long ids keep each digit
    if isinstance(value, date | time | np.datetime64 | UUID) or is_pandas(value, "Period", "Interval"):
        return str(value)
    if isinstance(value, np.floating):
        return float(value)
    return value.item() if getattr(value, "shape", None) == () else value


def _plain(value: Any) -> Any:
    """Converts what `json` does not know."""
    if (single := scalar(value)) is not value:
        return single
    if is_sparse(value):
        return value.toarray()[0] if value.ndim == 2 and value.shape[0] == 1 else value.toarray()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        return list(value)  # `tolist` would give bare counts of nanoseconds
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray) and not hasattr(value, "columns"):
        return list(value)
    raise TypeError(f"clusterd cannot send a {type(value).__name__} here. Give numbers, text, dates or lists of them.")


def as_json(value: Any) -> str:
    """Writes NaN as null, since pandas marks missing text and missing arrays with it too."""
    text = json.dumps(value, default=_plain)
    if "NaN" not in text:
        return text
    return json.dumps(json.loads(text, parse_constant=lambda name: None if name == "NaN" else float(name)))
