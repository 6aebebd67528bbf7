"""Matches a refit's clusters to those of the model before, so that ids and names keep their meaning.

Both models' kept rows are put in the new model's space. Each row then looks for its nearest row of the other
model, and counts for that one's cluster if it is near enough. This holds for clusters of any shape.
"""

from collections.abc import Iterator, Mapping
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
from clusterd.model.assembly import Fitted
from clusterd.model.model import Model, TrainingData
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.tables.column_types import as_text
from clusterd.tables.rows import name_key
from clusterd.tables.writers import among_all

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
    """One model's clusters, in the new model's space."""

    rows: Doubles
    positions: Indices  # of each row's cluster
    centres: Doubles
    radii: Doubles

    @classmethod
    def of(cls, rows: Doubles, positions: Indices, centres: Doubles) -> "_Side":
        counts = np.maximum(np.bincount(positions, minlength=len(centres)), 1)
        squares = np.bincount(positions, lengths(rows - centres[positions]) ** 2, len(centres))
        return cls(rows, positions, centres, np.sqrt(squares / counts))


def _matching_columns(old: Preprocessor, new: Preprocessor) -> tuple[Indices, Mask]:
    """For each new encoded column, the old one that means the same or -1, and whether the old model has its feature."""

    def keys(preprocessor: Preprocessor) -> list[tuple[str, str | None]]:
        return [
            (name_key(f.name), level and name_key(level)) for f in preprocessor.features for level in f.column_levels
        ]

    old_keys, new_keys = keys(old), keys(new)
    if old.named != new.named and len(old_keys) == len(new_keys):
        return np.arange(len(new_keys)), np.ones(len(new_keys), bool)

    kinds = {(name_key(feature.name), feature.reads_numbers) for feature in old.features}
    is_shared = np.repeat(
        [(name_key(feature.name), feature.reads_numbers) in kinds for feature in new.features],
        [feature.width for feature in new.features],
    )
    needs_same = "haversine" in (old.metric, new.metric) or not new.named
    if not is_shared.any() or (needs_same and old_keys != new_keys):
        detail = f"previous_model has the features {listed(old.names)}, and this fit {listed(new.names)}. Use the same."
        raise InvalidInputError("incomparable_models", detail, "features")
    places = {key: at for at, key in enumerate(old_keys)}
    return np.array([places.get(key, -1) for key in new_keys]), is_shared


def _reworded(old: Preprocessor, new: Preprocessor, encoded: Floats) -> Iterator[tuple[slice, Floats | Mask]]:
    """Yields the new columns of old rows, for each feature whose words the models put on different scales, or none."""
    before = {name_key(feature.name): (feature, span) for feature, span in zip(old.features, old.spans, strict=True)}
    for feature, span in zip(new.features, new.spans, strict=True):
        former, columns = before.get(name_key(feature.name), (feature, span))
        if list(former.rungs) != list(feature.rungs) and not (former.reads_numbers or feature.reads_numbers):
            words = pl.Series(former.decode(encoded[:, columns]), dtype=pl.String)
            yield span, feature.transform(feature.read(words, (), None).values).T


def _completed(preprocessor: Preprocessor, encoded: Floats, prepared: Floats, filled: Mapping[int, Mask]) -> Floats:
    """Returns encoded rows with the values that their gaps were clustered by, since a median may lie elsewhere."""
    if gaps := preprocessor.gaps(filled):
        encoded, clustered = encoded.copy(), preprocessor.unprepare(prepared[gaps.rows].astype(np.float64))
        encoded[gaps.rows] = np.where(gaps.missing, clustered, encoded[gaps.rows])
    return encoded


def _sides(old: Model, new: Fitted) -> tuple[_Side, _Side]:
    """The old clusters by rising id, and the new ones by position. An imported model's centres stand in for rows."""
    preprocessor, sample = new.data.preprocessor, new.sample.matrix
    columns, is_shared = _matching_columns(old.preprocessor, preprocessor)

    def placed(encoded: Floats) -> Doubles:
        """Features that only the new model has are held at one value."""
        return np.asarray(
            preprocessor.transform(np.where(is_shared, encoded, sample[0]).astype(np.float64), Run()), np.float64
        )

    def translated(encoded: Floats) -> Doubles:
        rows = np.pad(encoded, [(0, 0), (0, 1)])[:, columns]
        for span, values in _reworded(old.preprocessor, preprocessor, encoded):
            rows[:, span] = values
        return placed(rows)

    positions = new.clustering.labels[new.sampled].astype(np.intp)
    rows = _completed(preprocessor, sample, new.data.points.rows[new.sampled], new.sample.filled)
    centres = placed(preprocessor.unprepare(new.clustering.centres))
    after = _Side.of(placed(rows[positions >= 0]), positions[positions >= 0], centres)

    centres = translated(old.preprocessor.unprepare(old.predictor.centres_by_id))
    if old.training_data is None:
        return _Side.of(centres, np.arange(len(centres)), centres), after
    members = old.sample.labels >= 0
    rows = _completed(old.preprocessor, old.sample.encoded, old.sample.prepared, old.training_data.sample_missing)
    positions = old.cluster_ids.searchsorted(old.sample.labels[members])
    return _Side.of(translated(rows[members]), positions, centres), after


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


class _Overlap(NamedTuple):
    """How old clusters (rows) and new ones (columns) lie in each other."""

    went: Doubles  # the share of the old one that lies in the new
    came: Doubles  # the share of the new one that lies in the old
    swallowed: Mask

    @classmethod
    def of(cls, before: _Side, after: _Side, old_sizes: Indices, run: Run) -> "_Overlap":
        went, came = _landing(before, after, run), _landing(after, before, run).T
        swallowed = (went >= MOSTLY) & (came > 0)
        return cls(went, came, swallowed & (old_sizes[:, None] >= SLIVER * (old_sizes @ swallowed)))

    def matches(self) -> tuple[Indices, Indices]:
        """Pairs old clusters with their heirs. A name fits only a cluster that is mostly the one it was given to."""
        may_inherit = (self.swallowed.sum(axis=0) < 2) & (2 * self.came > self.came.sum(axis=0))
        fit = np.sqrt(self.went * self.came) * may_inherit
        olds, news = best_pairs(fit)
        is_good = fit[olds, news] >= GOOD_MATCH
        return olds[is_good], news[is_good]

    def splits(self, old_ids: Labels, ids: Labels) -> list[Split]:
        parts_of = zip(old_ids.tolist(), (self.came >= MOSTLY) & (self.went > 0), strict=True)
        return [{"from": one, "into": sorted(ids[parts].tolist())} for one, parts in parts_of if parts.sum() > 1]

    def merges(self, old_ids: Labels, ids: Labels) -> list[Merge]:
        takers = (c for c in np.argsort(ids) if self.swallowed[:, c].sum() > 1)
        return [{"from": old_ids[self.swallowed[:, c]].tolist(), "into": int(ids[c])} for c in takers]


def _row_changes(old: TrainingData | None, new: Fitted, ids: Labels) -> RowChanges | None:
    if old is None or old.ids is None or old.label_files or new.data.ids is None:
        return None

    def by_key(row_ids: pl.Series, labels: Labels, side: str) -> pl.DataFrame:
        frame = pl.DataFrame({"key": as_text(row_ids), "id": row_ids, side: labels})
        return frame.filter(pl.col("key").is_unique(), pl.col(side) >= -1)

    labels = among_all(np.append(ids, np.int32(-1))[new.clustering.labels], new.data.kept, len(new.rows))
    before, after = by_key(old.ids, old.labels, "from").drop("id"), by_key(new.data.ids, labels, "to")
    both = after.join(before, on="key", maintain_order="left").select("id", "from", "to")
    moved = both.filter(pl.col("from") != pl.col("to"))

    counted = both.group_by("from", "to").len().sort("from", "to").rows()
    return RowChanges(
        compared=both.height,
        moved=moved.height,
        flows=[Flow({"from": a, "to": b, "count": count}) for a, b, count in counted],
        moves=[Move({"id": key, "from": a, "to": b}) for key, a, b in moved.head(MOST_MOVES).rows()],
    )


def inherit_ids(old_id: str, old: Model, new: Fitted, ranks: Labels, run: Run) -> tuple[Labels, Changes]:
    """Returns the id of each new cluster, and what has changed. Those without a match are numbered by `ranks`."""
    before, after = _sides(old, new)
    overlap = _Overlap.of(before, after, old.sizes, run)
    olds, news = overlap.matches()

    ids = np.full(len(ranks), -1, np.int32)
    ids[news] = old.cluster_ids[olds]
    unmatched = np.flatnonzero(ids < 0)
    ids[unmatched[np.argsort(ranks[unmatched])]] = old.next_id + np.arange(len(unmatched))

    moved = from_chord(lengths(before.centres[olds] - after.centres[news]), new.clustering.predictor.metric)
    shifts = zip(
        *(part.tolist() for part in (ids[news], moved, old.sizes[olds], new.clustering.sizes[news])), strict=True
    )
    changes = Changes(
        previous_model=old_id,
        kept=ids[news].tolist(),
        new=np.setdiff1d(ids, old.cluster_ids).tolist(),
        gone=np.setdiff1d(old.cluster_ids, ids).tolist(),
        split=overlap.splits(old.cluster_ids, ids),
        merged=overlap.merges(old.cluster_ids, ids),
        shifts=[Shift(id=one, distance=distance, size_before=was, size=size) for one, distance, was, size in shifts],
        options={},
    )
    if rows := _row_changes(old.training_data, new, ids):
        changes["rows"] = rows
    return ids, changes
