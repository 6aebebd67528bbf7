"""Ids that cannot be guessed and that sort by age, so that an id is also a list's cursor."""

import secrets
import time
from datetime import UTC, datetime


def new_id(kind: str) -> str:
    return f"{kind}_{time.time_ns() // 1000:014x}{secrets.token_hex(8)}"


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
