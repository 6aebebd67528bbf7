"""Learns a scaling under which each feature has its fair say in the distance between rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from clusterd.core.arrays import Doubles, Mask, Points
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, quoted
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoders.number import scattered
from clusterd.preprocess.options import PreprocessOptions
from clusterd.preprocess.preprocessor import Preprocessor
from clusterd.preprocess.repeats import count_repeats
from clusterd.preprocess.scaling import Moments, Scaling, column_moments, fit_scaling
from clusterd.preprocess.tails import MOST_VALUES, Tail, find_tail

MomentsOf = Callable[[Preprocessor], Moments]


def _feature_weights(features: Sequence[Encoder], options: PreprocessOptions) -> Doubles:
    """A weight multiplies a feature's part of the squared distance."""
    names = [feature.name for feature in features]
    asked = options.feature_weights
    if not isinstance(asked, Mapping):
        if len(asked) != len(names):
            raise InvalidInputError(
                "invalid_option",
                f"feature_weights has {len(asked)} values for {len(names)} features. "
                "Give one each, or give them by name.",
                "feature_weights",
            )
        asked = dict(zip(names, asked, strict=True))
    if unused := [name for name in asked if name not in names]:
        raise InvalidInputError(
            "invalid_option",
            f"feature_weights names {quoted(unused[0])}, which is not a feature. Add it to features.",
            "feature_weights",
        )
    return np.repeat(np.sqrt([asked.get(name, 1.0) for name in names]), [feature.width for feature in features])


def _given_knees(features: Sequence[Encoder], options: PreprocessOptions) -> Doubles:
    numbers = {feature.name for feature in features if feature.reads_numbers}
    if unusable := [name for name in options.log_columns if name not in numbers]:
        raise InvalidInputError(
            "invalid_option", f"log_columns names {quoted(unusable[0])}, which is not a number feature.", "log_columns"
        )
    knees = [float(feature.name in options.log_columns) for feature in features]
    return np.repeat(knees, [feature.width for feature in features])


def _find_tails(
    unscaled: Preprocessor, points: Points, filled: Mapping[int, Mask], options: PreprocessOptions
) -> dict[int, Tail]:
    """Judges each number column that is left to `skew`, by the cells that a sample of the rows has there."""
    rows = np.flatnonzero(points.weights) if points.weighted else np.arange(points.n)
    rows = rows[scattered(len(rows), MOST_VALUES)]
    sample, tails = points.part(rows), {}
    for feature, span in zip(unscaled.features, unscaled.spans, strict=True):
        if feature.reads_numbers and feature.name not in options.log_columns:
            present = ~filled[span.start][rows] if span.start in filled else slice(None)
            weights = sample.weights[present] if sample.weighted else sample.weights
            is_named = None if options.skew_columns is None else feature.name in options.skew_columns
            tails[span.start] = find_tail(sample.rows[present, span.start], weights, takes_logarithm=is_named)
    return tails


def _with_limits(scaling: Scaling, tails: Mapping[int, Tail], moments: Moments) -> Scaling:
    """Limits each column on the side where any row, sampled or not, has a stray value."""
    lows, highs = scaling.lows.copy(), scaling.highs.copy()
    for at, tail in tails.items():
        if moments.low[at] < tail.fences[0]:
            lows[at] = tail.ends[0]
        if moments.high[at] > tail.fences[1]:
            highs[at] = tail.ends[1]
    return replace(scaling, lows=lows, highs=highs)


def _of_present_cells(moments: Moments, unscaled: Preprocessor, scaling: Scaling, shares: Doubles) -> Moments:
    """Takes out of each column's mean and deviation the fills, which are these shares of it."""
    features = unscaled.features
    fills = np.repeat([feature.fill for feature in features], [feature.width for feature in features])
    fills, present = scaling.compress(fills[None])[0], np.maximum(1 - shares, 1e-9)
    shifts = (moments.mean - fills) / present
    variances = np.maximum(moments.deviation**2 / present - shares * shifts**2, moments.deviation**2)
    return moments._replace(
        mean=np.where(shares > 0, fills + shifts, moments.mean),
        deviation=np.where(shares > 0, np.sqrt(variances), moments.deviation),
    )


def _missing_shares(unscaled: Preprocessor, points: Points, filled: Mapping[int, Mask]) -> Doubles:
    shares = np.zeros(points.d)
    for feature, span in zip(unscaled.features, unscaled.spans, strict=True):
        if feature.is_quantity and span.start in filled:
            shares[span] = np.average(filled[span.start], weights=points.weights if points.weighted else None)
    return shares


def _balance(unscaled: Preprocessor, scaling: Scaling, points: Points, moments: Moments, *, by_spread: bool) -> None:
    """Lets each encoder correct the scaling of its own columns."""
    for feature, span in zip(unscaled.features, unscaled.spans, strict=True):
        own = Moments._make(moment[span] for moment in moments)
        feature.balance(points.rows[:, span], own, scaling.offsets[span], scaling.factors[span], by_spread=by_spread)


def learn_scaling(
    unscaled: Preprocessor,
    points: Points,
    filled: Mapping[int, Mask],
    options: PreprocessOptions,
    moments_of: MomentsOf | None,
    run: Run,
) -> tuple[Scaling, list[str] | None]:
    """Returns the scaling for these encoded rows, and the features whose logarithm `skew` took, if it applies."""
    features, named = unscaled.features, unscaled.named
    scale, compresses = options.scale_for(named=named), options.skew_for(named=named) == "auto"
    knees, weights = _given_knees(features, options), _feature_weights(features, options)
    if scale == "none" and unscaled.reads_numbers:
        return replace(unscaled.scaling, knees=knees, factors=weights), None

    active = points.positive()

    def measure(scaling: Scaling) -> Moments:
        return moments_of(replace(unscaled, scaling=scaling)) if moments_of else column_moments(active, scaling, run)

    tails = _find_tails(unscaled, points, filled, options) if compresses else {}
    knees[list(tails)] = [tail.knee for tail in tails.values()]
    scaling = replace(unscaled.scaling, knees=knees)
    moments = measure(scaling)
    scaling = _with_limits(scaling, tails, moments)
    if len(scaling.limited):  # or a stray value would squeeze the others together
        moments = measure(scaling)
    if filled and unscaled.skips_missing:
        moments = _of_present_cells(moments, unscaled, scaling, _missing_shares(unscaled, points, filled))

    scaling = fit_scaling(active, moments, scale, scaling)
    if scale == "standard":
        scaling.factors[list(tails)] *= [tail.damping for tail in tails.values()]
    if named:
        _balance(unscaled, scaling, active, moments, by_spread=scale in ("standard", "robust"))
    if named and scale != "none":
        weights /= np.sqrt(count_repeats(features, active, scaling))

    starts = zip(unscaled.names, (span.start for span in unscaled.spans), strict=True)
    skewed = [name for name, at in starts if at in tails and knees[at]]
    return replace(scaling, factors=scaling.factors * weights), skewed if compresses else None
