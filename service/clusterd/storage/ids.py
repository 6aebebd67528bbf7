"""Ids that cannot be guessed and that sort by age, so that an id is also a list's cursor."""

import secrets
import time
from datetime import UTC, datetime


def new_id(kind: str) -> str:
    """Returns a new id, made of its kind, the time and 64 random bits."""
    return f"{kind}_{time.time_ns() // 1000:014x}{secrets.token_hex(8)}"


def timestamp(seconds: float | None = None) -> str:
    """Returns a Unix time, by default the present one, as ISO 8601 in UTC."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
