"""Matches a refit's clusters to those of the model before, so that ids and names keep their meaning.

Both models' kept rows are put in the new model's space. Each row then looks for its nearest row of the other
model, and counts for that one's cluster if it is near enough. This holds for clusters of any shape.
"""

from typing import Any, NamedTuple, NotRequired

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Mask, frozen, lengths
from clusterd.core.assignment import assign, packed
from clusterd.core.metrics.agreement import best_pairs
from clusterd.core.metrics.distances import from_chord
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, listed
from clusterd.model.model import Model
from clusterd.tables.column_types import as_text
from clusterd.tables.rows import name_key

# Near enough, in root-mean-square radii of the clusters.
REACH = 1.5
# A match needs this geometric mean of the shares that each cluster has in the other.
GOOD_MATCH = 0.4
# A cluster is a part of another if this much of it lies there.
MOSTLY = 0.6
# Taking in a cluster that is under this share of the result leaves the taker what it was.
SLIVER = 0.05
MOST_MOVES = 10_000


class Shift(TypedDict):
    """How far a kept cluster's centre moved, in the new model's space, and its size before and now."""

    id: int
    distance: float
    size_before: int
    size: int


Split = TypedDict("Split", {"from": int, "into": list[int]})
Merge = TypedDict("Merge", {"from": list[int], "into": int})
Flow = TypedDict("Flow", {"from": int, "to": int, "count": int})
OptionChange = TypedDict("OptionChange", {"from": Any, "to": Any})
Move = TypedDict("Move", {"id": str | int | float, "from": int, "to": int})


class RowChanges(TypedDict):
    """Of the rows whose id both models have once. `moves` lists the first 10,000 that changed cluster."""

    compared: int
    moved: int
    flows: list[Flow]
    moves: list[Move]


class Changes(TypedDict):
    """Every old id is kept or gone, and every present one kept or new; `split` and `merged` say how.

    `options` holds those that differ from the previous model's.
    """

    previous_model: str
    kept: list[int]
    new: list[int]
    gone: list[int]
    split: list[Split]
    merged: list[Merge]
    shifts: list[Shift]
    options: dict[str, OptionChange]
    rows: NotRequired[RowChanges]


class _Side(NamedTuple):
    rows: Doubles
    positions: Indices
    centres: Doubles
    radii: Doubles


def _translated(old: Model, new: Model, encoded: Floats) -> tuple[Doubles, Mask]:
    """Old encoded rows in the new model's encoded columns, and which of those the old model has at all."""

    def keys(model: Model) -> list[tuple[str, str | None]]:
        return [
            (name_key(f.name), level and name_key(level))
            for f in model.preprocessor.features
            for level in f.column_levels
        ]

    old_keys, new_keys = keys(old), keys(new)
    if old.preprocessor.named != new.preprocessor.named and len(old_keys) == len(new_keys):
        return encoded.astype(np.float64), np.ones(len(new_keys), bool)
    places = {key: at for at, key in enumerate(old_keys)}
    kinds = {(name, level is None) for name, level in old_keys}
    shared = np.array([(name, level is None) in kinds for name, level in new_keys])
    is_globe = "haversine" in (old.predictor.metric, new.predictor.metric)
    if not shared.any() or ((is_globe or not new.preprocessor.named) and old_keys != new_keys):
        raise InvalidInputError(
            "incomparable_models",
            f"previous_model has the features {listed(old.preprocessor.names)}, and this fit "
            f"{listed(new.preprocessor.names)}. Use the same.",
        )
    return np.pad(encoded.astype(np.float64), [(0, 0), (0, 1)])[:, [places.get(key, -1) for key in new_keys]], shared


def _side(model: Model, new: Model, shared: Mask) -> _Side:
    """An imported model keeps no rows, so its centres stand in."""

    def placed(encoded: Floats) -> Doubles:
        columns = np.where(shared, _translated(model, new, encoded)[0], new.sample.encoded[0])
        return np.asarray(new.preprocessor.transform(columns, Run()), np.float64)

    centres = placed(model.preprocessor.unprepare(model.predictor.centres_by_id))
    if model.training_data is None:
        return _Side(centres, np.arange(len(centres)), centres, np.zeros(len(centres)))
    members = model.sample.labels >= 0
    rows = placed(model.sample.encoded[members])
    positions = model.cluster_ids.searchsorted(model.sample.labels[members])
    counts = np.maximum(np.bincount(positions, minlength=len(centres)), 1)
    squares = np.bincount(positions, lengths(rows - centres[positions]) ** 2, len(centres))
    return _Side(rows, positions, centres, np.sqrt(squares / counts))


def _landing(source: _Side, target: _Side, run: Run) -> Doubles:
    """(source clusters, target clusters): the share of each that lies in each."""
    shares = np.zeros((len(source.centres), len(target.centres)))
    if len(source.rows) and len(target.rows):
        nearest, squared = assign(frozen(source.rows), packed(target.rows), run)
        landed = target.positions[nearest]
        radii = np.maximum(source.radii[source.positions], target.radii[landed])
        is_near = np.sqrt(squared) <= REACH * radii + 1e-9 * np.abs(source.rows).max()
        np.add.at(shares, (source.positions, landed), is_near / np.bincount(source.positions)[source.positions])
    return shares


def _row_changes(old: Model, new: Model, renumbered: Labels) -> RowChanges | None:
    frames = []
    for training_data, labels, side in ((old.training_data, None, "from"), (new.training_data, renumbered, "to")):
        if training_data is None or training_data.ids is None or training_data.label_files:
            return None
        frame = pl.DataFrame(
            {
                "key": as_text(training_data.ids),
                "id": training_data.ids,
                side: training_data.labels if labels is None else labels,
            }
        )
        frames.append(frame.filter(pl.col("key").is_unique(), pl.col(side) >= -1))
    both = frames[1].join(frames[0].drop("id"), on="key", maintain_order="left").select("id", "from", "to")
    moved = both.filter(pl.col("from") != pl.col("to"))
    flows = [
        Flow({"from": a, "to": b, "count": count})
        for a, b, count in both.group_by("from", "to").len().sort("from", "to").rows()
    ]
    moves = [Move({"id": key, "from": a, "to": b}) for key, a, b in moved.head(MOST_MOVES).rows()]
    return RowChanges(compared=both.height, moved=moved.height, flows=flows, moves=moves)


def inherit(old_id: str, old: Model, new: Model, run: Run) -> tuple[Labels, Changes]:
    """The id for each of a fresh model's clusters 0..k-1, and what has changed."""
    shared = _translated(old, new, old.means)[1]
    before, after = _side(old, new, shared), _side(new, new, shared)
    went = _landing(before, after, run)
    came = _landing(after, before, run).T
    swallowed = (went >= MOSTLY) & (came > 0)
    swallowed &= old.sizes[:, None] >= SLIVER * (old.sizes @ swallowed)
    # A name fits only a cluster that is mostly the one it was given to.
    is_heir = (swallowed.sum(axis=0) < 2) & (2 * came > came.sum(axis=0))
    fit = np.sqrt(went * came) * is_heir
    olds, news = best_pairs(fit)
    is_good = fit[olds, news] >= GOOD_MATCH
    olds, news = olds[is_good], news[is_good]
    ids = np.full(len(new.sizes), -1, np.int32)
    ids[news] = old.cluster_ids[olds]
    ids[ids < 0] = old.next_id + np.arange(len(ids) - len(news))
    moved = from_chord(lengths(before.centres[olds] - after.centres[news]), new.predictor.metric)
    shifts = zip(ids[news].tolist(), moved.tolist(), old.sizes[olds].tolist(), new.sizes[news].tolist(), strict=True)
    changes = Changes(
        previous_model=old_id,
        kept=ids[news].tolist(),
        new=np.setdiff1d(ids, old.cluster_ids).tolist(),
        gone=np.setdiff1d(old.cluster_ids, ids).tolist(),
        split=[
            {"from": int(one), "into": sorted(ids[parts].tolist())}
            for one, parts in zip(old.cluster_ids, (came >= MOSTLY) & (went > 0), strict=True)
            if parts.sum() > 1
        ],
        merged=[
            {"from": old.cluster_ids[parts].tolist(), "into": int(one)}
            for one, parts in zip(ids, swallowed.T, strict=True)
            if parts.sum() > 1
        ],
        shifts=[
            Shift(id=cluster, distance=distance, size_before=was, size=size) for cluster, distance, was, size in shifts
        ],
        options={},
    )
    if rows := _row_changes(old, new, renumber(new.require_training_data().labels, ids)):
        changes["rows"] = rows
    return ids, changes


def renumber(labels: Labels, ids: Labels) -> Labels:
    """Noise and dropped rows stay as they are."""
    return np.append(ids, np.array([-2, -1], np.int32)).take(labels)
