"""A fitted model in memory, and its plain form in an artifact."""

import io
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import polars as pl

from service.core.arrays import Doubles, Floats, Indices, Labels
from service.core.rule import Rule
from service.errors import ConflictError
from service.tables.preparation import Preparation


@dataclass(frozen=True)
class Seen:
    """What a model keeps of its training rows. An export leaves it out."""

    labels: Labels  # cluster ids; -1 is noise, and -2 a dropped row
    distances: Floats
    packed_ids: bytes  # the rows' ids, if they have any, as an Arrow stream
    sample_rows: Indices
    sample: Floats  # those rows, encoded but not scaled

    @cached_property
    def ids(self) -> pl.Series | None:
        return pl.read_ipc_stream(self.packed_ids).to_series() if self.packed_ids else None


def pack_ids(ids: pl.Series | None) -> bytes:
    buffer = io.BytesIO()
    if ids is not None:
        ids.to_frame("id").write_ipc_stream(buffer)
    return buffer.getvalue()


def _plain(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


@dataclass(frozen=True)
class Model:
    """Arrays with a row for each cluster are in the order of `cluster_ids`, which rise."""

    algorithm: str
    preparation: Preparation
    rule: Rule
    cluster_ids: Labels
    centres: Doubles  # in the prepared space
    sizes: Indices
    means: Doubles  # of the encoded rows, each counted once
    seen: Seen | None

    def to_plain(self) -> dict[str, Any]:
        return _plain(self) | {
            "preparation": self.preparation.to_plain(),
            "rule": _plain(self.rule),
            "seen": self.seen and _plain(self.seen),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "preparation": Preparation.from_plain(plain["preparation"]),
            "rule": Rule(**plain["rule"]),
            "seen": plain["seen"] and Seen(**plain["seen"]),
        }
        return cls(**plain | parts)

    def training(self) -> Seen:
        if self.seen is None:
            raise ConflictError(
                "no_training_rows",
                "This model was imported, and an export holds no training rows. Ask the server that fitted it.",
            )
        return self.seen
