"""Chooses a table's features, and learns what each needs: its levels, its missing codes, its fill value."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Floats, Indices
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.preprocess.encoders.base import Encoder, TrainingColumn
from clusterd.preprocess.encoders.category import read_levels
from clusterd.preprocess.encoders.number import read_numbers, without_codes
from clusterd.preprocess.encoders.registry import ENCODERS
from clusterd.preprocess.missing_codes import find_codes
from clusterd.preprocess.options import PreprocessOptions
from clusterd.tables.cells import holds_codes, is_prose, looks_numeric, without
from clusterd.tables.column_types import (
    MOST_LEVELS,
    PROBE_ROWS,
    ColumnType,
    Kind,
    as_text,
    distinct_cells,
    judge,
    level_keys,
)
from clusterd.tables.flags import UNTICKED, holds_ticks
from clusterd.tables.numerals import NEARLY_ALL
from clusterd.tables.rows import Table


class Ignored(TypedDict):
    """A column that is not a feature."""

    name: str
    reason: str


class ColumnRoles(NamedTuple):
    """What becomes of a table's columns."""

    features: list[Encoder]
    ignored: list[Ignored]
    identifier: str | None  # the first column that tells the rows apart
    notices: list[Notice]


def _named_kind(column: pl.Series, kind: Kind) -> Kind:
    """What a column is used as when the caller names it as a feature."""
    if kind == "empty":
        raise InvalidInputError(
            "unusable_feature", f"features names {quoted(column.name)}, which is empty.", "features"
        )
    if column.dtype != pl.String:
        return "number"
    if kind == "date":
        remedy = "Turn them into numbers, such as days since a start, or leave it out."
        raise InvalidInputError(
            "unusable_feature", f"features names {quoted(column.name)}, which holds dates. {remedy}", "features"
        )
    return "category" if holds_codes(column) or not looks_numeric(column) else "number"


def _reason(column: pl.Series, kind: Kind) -> str:
    if kind == "text":
        head = column.head(PROBE_ROWS)
        repeats = MOST_LEVELS < head.n_unique() <= len(head) / 4 and not is_prose(head).any()
        return f"over {MOST_LEVELS} levels" if repeats else "free text"
    varies = kind == "constant" and column.dtype == pl.String and len(read_levels(column.drop_nulls(), ())) > 1
    return "nearly constant" if varies else kind


def _as_codes(markers: Sequence[str]) -> list[float]:
    return pl.Series(markers, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_list()


def _code_notices(numbers: dict[str, Doubles], codes: dict[str, list[float]]) -> list[Notice]:
    notices = []
    for code in sorted({code for found in codes.values() for code in found}):
        counts = {name: np.count_nonzero(numbers[name] == code) for name in codes if code in codes[name]}
        where = listed([name for name, count in counts.items() if count])
        message = (
            f"Read {code:g} as missing in {sum(counts.values())} cell(s) of {where}: "
            "it repeats far outside the other values. Set missing_values to override."
        )
        notices.append(notice("missing_marker", message, "missing_values"))
    return notices


class _Candidates(NamedTuple):
    """The columns that may become features."""

    frame: pl.DataFrame
    kinds: Mapping[str, Kind]
    numbers: dict[str, Doubles]  # NaN where a cell is missing or holds one of its column's codes
    codes: dict[str, list[float]]
    markers: Sequence[str]
    weights: Floats

    def _empty_rows(self, names: Sequence[str]) -> Indices:
        """The rows that have no value in any of these columns."""
        empty = np.arange(self.frame.height)
        for name in sorted(names, key=lambda name: name not in self.numbers):  # numbers are the quicker to check
            if name in self.numbers:
                empty = empty[np.isnan(self.numbers[name])[empty]]
            else:
                spellings, places = distinct_cells(self.frame[name][empty])
                empty = empty[without(level_keys(spellings), self.markers).is_null().to_numpy()[places]]
            if not len(empty):
                break
        return empty

    def _learn_without(self, empty: Indices, names: Sequence[str], run: Run) -> list[tuple[Encoder, str | None]]:
        n = self.frame.height
        rows = np.delete(np.arange(n), empty) if 0 < len(empty) < n else slice(None)
        weights = self.weights[rows] if len(self.weights) else self.weights

        def learn(name: str) -> tuple[Encoder, str | None]:
            numbers = self.numbers[name][rows] if name in self.numbers else None
            cells, codes = self.frame[name][rows], self.codes.get(name, [])
            column = TrainingColumn(cells, self.kinds[name], numbers, codes, self.markers, weights)
            return next(encoder for encoder in ENCODERS.values() if encoder.accepts(column)).fit(column)

        return run.map(learn, names)

    def learn(self, names: Sequence[str], run: Run, *, keeps_all: bool) -> tuple[list[Encoder], dict[str, str]]:
        """Learns the features from the rows that have a value in one, and gives the flaws of the other columns."""
        flaws: dict[str, str] = {}
        empty = self._empty_rows(names)
        while True:
            learned = self._learn_without(empty, names, run)
            flaws |= {feature.name: flaw for feature, flaw in learned if flaw and not keeps_all}
            features = [feature for feature, _ in learned if feature.name not in flaws]
            names = [feature.name for feature in features]
            # A row whose only values were in flawed columns is empty now.
            before, empty = empty, empty if len(features) == len(learned) else self._empty_rows(names)
            if not features or len(empty) == len(before):
                return features, flaws


def _used(frame: pl.DataFrame, kinds: dict[str, Kind], named: Sequence[str] | None) -> dict[str, Kind]:
    if named is not None:
        return {name: _named_kind(frame[name], kinds[name]) for name in named}
    if usable := {name: kind for name, kind in kinds.items() if kind in ("number", "category")}:
        return dict(usable)
    # Identical rows still make one cluster.
    return {name: "number" for name, kind in kinds.items() if kind == "constant" and frame[name].dtype != pl.String}


def _guess_notices(verdicts: Mapping[str, ColumnType]) -> list[Notice]:
    notices = []
    for kind, what in (("identifier", "ids or codes"), ("date", "dates")):
        if names := [name for name, verdict in verdicts.items() if verdict.is_guess and verdict.kind == kind]:
            message = f"Left out {listed(names)}, whose numbers look like {what}. Name any quantity in features."
            notices.append(notice("column_left_out", message, "features"))
    return notices


def _row_identifier(frame: pl.DataFrame, verdicts: Mapping[str, ColumnType]) -> str | None:
    """The first identifier that tells the rows apart. One that is a guess comes after all others."""
    names = [name for name, verdict in verdicts.items() if verdict.kind == "identifier"]
    names.sort(key=lambda name: verdicts[name].is_guess)
    return next((name for name in names if frame[name].n_unique() >= NEARLY_ALL * frame.height), None)


def choose_features(table: Table, options: PreprocessOptions, weights: Floats, run: Run) -> ColumnRoles:
    """Chooses a table's features and fits their encoders. Columns that `features` names are used whatever they hold."""
    frame, named, markers, run = table.frame, options.features, options.markers, run.for_rows(len(table))
    reasons = dict(options.roles)
    others = [column for column in frame if column.name not in reasons]
    first = frame.columns[0]
    judged = run.map(lambda column: judge(column, is_first=column.name == first), others)
    verdicts = {column.name: verdict for column, verdict in zip(others, judged, strict=True)}
    used = _used(frame, {name: verdict.kind for name, verdict in verdicts.items()}, named)
    ticks = [frame[name] for name in used if holds_ticks(frame[name])]
    frame = frame.with_columns(as_text(column).fill_null(UNTICKED) for column in ticks) if ticks else frame
    used |= {column.name: "category" for column in ticks}
    left_out = {name: verdict for name, verdict in verdicts.items() if name not in used}
    for name, verdict in left_out.items():
        reasons[name] = "not in features" if named else _reason(frame[name], verdict.kind)
    notices = [] if named else _guess_notices(left_out)

    names = [name for name, kind in used.items() if kind == "number"]
    cells = run.map(lambda name: read_numbers(frame[name], markers, table.decimal, fitting=True), names)
    numbers = dict(zip(names, cells, strict=True))
    if options.missing_values is None:
        codes = find_codes(numbers, run)
        notices += _code_notices(numbers, codes)
    else:
        codes = dict.fromkeys(numbers, _as_codes(markers))
    numbers = {name: without_codes(values, codes.get(name, [])) for name, values in numbers.items()}

    candidates = _Candidates(frame, used, numbers, codes, markers, weights)
    features, flaws = candidates.learn(list(used), run, keeps_all=named is not None)
    reasons |= flaws
    ignored = [Ignored(name=name, reason=reasons[name]) for name in frame.columns if name in reasons]
    if not features:
        found = ", ".join(f"{quoted(column['name'])} ({column['reason']})" for column in ignored[:4])
        detail = f"No column can be clustered: {found}. Send numbers or categories, or name the features."
        raise InvalidInputError("no_features", detail, "features")
    return ColumnRoles(features, ignored, _row_identifier(frame, left_out), notices)
