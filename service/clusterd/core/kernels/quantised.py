"""Rows in 8 bits, and their approximate squared distances at three times the speed of float32 or more.

    frame = Frame.around(rows)
    queries, targets = quantised(rows, frame), byte_tiles(quantised(others, frame))

    strip = new_strip(targets)                          # this and the rest in a kernel
    measure_strip(queries, ids[:STRIP], targets, strip)
    strip.squares[r, c]                                 # from rows[ids[r]] to others[c], times frame.gain²

Each row has a step of its own, so a far outlier costs the others no precision. Each row's rounding error is
measured, so `lower_to_bounds` turns the estimates into strict bounds.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clusterd.core.arrays import Doubles, Floats, Indices, Singles, frozen, middle
from clusterd.core.kernels.compiler import helper, inline, kernel, reduction
from clusterd.core.kernels.products import (
    DEPTH,
    HAS_BYTES,
    HAS_VNNI,
    LARGEST_CODE,
    LONGEST_HALF,
    OFFSET,
    SEGMENT,
    SEGMENT_WORDS,
    Code,
    Word,
    segment_products,
)
from clusterd.core.kernels.tiles import GROUP, aligned
from clusterd.core.kernels.vectors import LANES, fma, lane_min, load, minimum, splat, store

# The rows that are measured together: enough to pay for fetching a tile, and few enough to stay in cache.
STRIP = 4 * GROUP
# The columns of `Quantised.facts`, and the rows of `ByteTiles.facts`.
STEP, ERROR, LENGTH, SQUARE = range(FACTS := 4)
# A row this far out, in the frame's unit, would overflow float32. It gets no codes, and an error to match.
FARTHEST = 1e15
# Rounding lengthens the 64 codes of half a segment by at most 4.
_HALF_ROOM = LONGEST_HALF - 4.01


class Frame(NamedTuple):
    """Codes measure (row - origin) * gain. The nearer the origin is to the rows, the finer they are."""

    origin: Doubles
    gain: float  # a power of two

    @classmethod
    def around(cls, rows: Floats) -> Self:
        """Returns a frame in which a typical one of these rows is about 1 from the origin."""
        origin = middle(rows)
        reaches = np.sort(np.abs(rows[:: len(rows) // 16 + 1] - origin).max(axis=1))
        usual = reaches[len(reaches) // 2] or reaches[-1]
        return cls(origin, float(2.0 ** -np.clip(np.frexp(usual)[1], -900, 900)))


class Quantised(NamedTuple):
    """Rows in 8 bits."""

    codes: NDArray[Any]  # (n, d padded to DEPTH)
    facts: Singles  # (n, FACTS): what a code of 1 stands for, the rounding error's length, the row's, and its square


class ByteTiles(NamedTuple):
    """Quantised rows, laid out to be measured against."""

    words: NDArray[Any]  # (tiles, segments + words of a row, LANES)
    facts: Singles  # (FACTS, tiles * LANES); an empty lane is infinitely far


class Strip(NamedTuple):
    """Room for a few rows and their squared distances."""

    rows: Quantised
    squares: Singles  # (STRIP, more than tiles * LANES)


@reduction
def _longest_half(offsets: Singles) -> float:
    """The greatest squared length among the segments' halves."""
    longest = np.float32(0)
    for start in range(0, len(offsets), SEGMENT):
        segment = offsets[start : start + SEGMENT]
        first = both = np.float32(0)
        for j in range(len(segment)):
            both += segment[j] * segment[j]
            first += segment[j] * segment[j] if np.int32(j) & np.int32(2) else np.float32(0)
        longest = max(longest, first, both - first)
    return float(longest)


@reduction
def quantise_offsets(offsets: Singles, codes: NDArray[Any], facts: Singles) -> None:
    """Fills one row's codes and facts from its offsets in the frame, which are padded with zeros like the codes."""
    square, largest_bits, bits = np.float32(0), np.int32(0), offsets.view(np.int32)
    for j in range(len(offsets)):
        square += offsets[j] * offsets[j]
        largest_bits = max(largest_bits, np.int32(bits[j] & np.int32(0x7FFFFFFF)))  # integers' maxima vectorise
    if not square < FARTHEST**2:
        codes[:] = OFFSET
        facts[STEP], facts[ERROR], facts[LENGTH], facts[SQUARE] = 0.0, np.inf, FARTHEST, FARTHEST**2
        return

    largest = np.int32(largest_bits).view(np.float32)
    step = np.float32(max(largest / LARGEST_CODE, np.sqrt(_longest_half(offsets)) / _HALF_ROOM, 1 / FARTHEST))
    per_step, lost, drift, norm = np.float32(1) / step, np.float32(0), np.float32(0), np.float32(0)
    for j in range(len(offsets)):
        scaled = offsets[j] * per_step
        code = np.rint(scaled)
        codes[j] = np.int32(code) + np.int32(OFFSET)
        lost, drift, norm = lost + (scaled - code) * (scaled - code), drift + (scaled - code) * code, norm + code * code

    # Rows of few distinct values round all one way. The step that fits the codes best takes that bias out.
    stretch = drift / max(norm, np.float32(1))
    facts[STEP], facts[ERROR] = step * (1 + stretch), step * np.sqrt(1.001 * lost - stretch * drift)
    facts[LENGTH], facts[SQUARE] = np.sqrt(square), square


@inline
def quantise_row(row: Floats, frame: Frame, offsets: Singles, codes: NDArray[Any], facts: Singles) -> None:
    """Fills one row's codes and facts. `offsets` is room as long as `codes`, and ends in zeros."""
    origin, gain = frame
    for j in range(len(row)):
        offsets[j] = (row[j] - origin[j]) * gain
    quantise_offsets(offsets, codes, facts)


@helper
def _quantise(rows: Floats, frame: Frame, offsets: Singles, into: Quantised) -> None:
    for i in range(len(rows)):
        quantise_row(rows[i], frame, offsets, into.codes[i], into.facts[i])


@kernel
def quantise_rows(rows: Floats, frame: Frame, into: Quantised) -> None:
    """Fills `into` with the rows in 8 bits."""
    _quantise(rows, frame, np.zeros(into.codes.shape[1], np.float32), into)


@helper
def set_lane(tiles: ByteTiles, c: int, codes: NDArray[Any], facts: Singles) -> None:
    """Makes a quantised row the tiles' vector number c."""
    tile, lane, words = tiles.words[c // LANES], c % LANES, codes.view(Word)
    for segment in range(len(tile) - len(words)):
        some, opening = words[segment * SEGMENT_WORDS : (segment + 1) * SEGMENT_WORDS], segment * (SEGMENT_WORDS + 1)
        low = high = np.int32(-2 * OFFSET * len(some))
        for w in range(len(some)):
            tile[opening + 1 + w, lane] = _signed(some[w])
        for w in range(len(some) if HAS_BYTES else 0):
            word = np.int32(some[w])
            low += np.int32((word & 0xFF) + (word >> 8 & 0xFF))
            high += np.int32((word >> 16 & 0xFF) + (word >> 24 & 0xFF))
        low, high = -OFFSET * low, -OFFSET * high
        tile[opening, lane] = low + high if HAS_VNNI else (low & 0xFFFF) | (high << 16)
    for fact in range(FACTS):
        tiles.facts[fact, c] = facts[fact]


@inline
def _signed(word: Any) -> Any:
    """Takes OFFSET from each of a word's codes. Going by way of 128 keeps one byte from borrowing from the next."""
    return (np.int64(word) + 0x01010101 * (128 - OFFSET)) ^ 0x80808080 if HAS_BYTES else word


@kernel
def fill_tiles(rows: Quantised, tiles: ByteTiles) -> None:
    """Makes the rows the tiles' first vectors."""
    for c in range(len(rows.codes)):
        set_lane(tiles, c, rows.codes[c], rows.facts[c])


@kernel
def new_strip(tiles: ByteTiles) -> Strip:
    """Returns room to measure rows against these tiles."""
    lines = tiles.words.shape[1]
    width = DEPTH * (lines - (lines + SEGMENT_WORDS) // (SEGMENT_WORDS + 1))
    rows = Quantised(np.zeros((STRIP, width), Code), np.zeros((STRIP, FACTS), np.float32))
    # One more vector, so that the rows do not compete for the same sets of the cache.
    return Strip(rows, np.empty((STRIP, tiles.facts.shape[1] + LANES), np.float32))


@helper
def fill_squares(strip: Strip, count: int, tiles: ByteTiles) -> None:
    """Measures the strip's first `count` rows against every vector of the tiles."""
    (codes, facts), squares = strip
    for t in range(len(tiles.words)):
        tile, own_squares = tiles.words[t], load(tiles.facts[SQUARE], t * LANES)
        steps = load(tiles.facts[STEP], t * LANES) * splat(np.float32(-2))
        for first in range(0, count, GROUP):
            for segment in range((codes.shape[1] + SEGMENT - 1) // SEGMENT):
                products = segment_products(tile, codes, first, segment)
                for g in range(GROUP):
                    at = (first + g) * squares.shape[1] + t * LANES
                    before = load(squares, at) if segment else own_squares + splat(facts[first + g, SQUARE])
                    store(squares, at, fma(products[g], steps * splat(facts[first + g, STEP]), before))


@helper
def measure_strip(rows: Quantised, ids: Indices, tiles: ByteTiles, strip: Strip) -> None:
    """Fills `strip.squares` for rows[ids], at most STRIP of them."""
    for r, i in enumerate(ids):
        source, target = rows.codes[i], strip.rows.codes[r]
        for j in range(len(source)):
            target[j] = source[j]
        for fact in range(FACTS):
            strip.rows.facts[r, fact] = rows.facts[i, fact]
    fill_squares(strip, len(ids), tiles)


@helper
def lower_to_bounds(strip: Strip, r: int, tiles: ByteTiles) -> float:
    """Takes from each of row r's squares the most that it can be off by, and returns the least that is left.

    With rounding errors e and f, x·c is off by at most |e||c| + (|x| + |e|)|f|. A bound of NaN says nothing.
    """
    squares, length, error = strip.squares[r], strip.rows.facts[r, LENGTH], strip.rows.facts[r, ERROR]
    per_length, per_error = splat(np.float32(-2 * error)), splat(np.float32(-2 * (length + error)))
    rounding = splat(np.float32(-(strip.rows.codes.shape[1] + 64) * 2.0**-23))  # of float32, per (|x| + |c|)²
    least = splat(np.float32(np.inf))
    for at in range(0, tiles.facts.shape[1], LANES):
        lengths, errors = load(tiles.facts[LENGTH], at), load(tiles.facts[ERROR], at)
        reach = lengths + splat(length + np.float32(1 / FARTHEST))
        bounds = fma(reach * rounding, reach, fma(lengths, per_length, fma(errors, per_error, load(squares, at))))
        store(squares, at, bounds)
        least = minimum(bounds, least)
    return float(lane_min(least))


def empty_quantised(n: int, d: int) -> Quantised:
    """Returns room for n rows of d features."""
    return Quantised(np.empty((n, -(-d // DEPTH) * DEPTH), Code), np.empty((n, FACTS), np.float32))


def quantised(rows: Floats, frame: Frame) -> Quantised:
    """Returns rows in 8 bits. `assignment.quantise` does so on several threads."""
    result = empty_quantised(*rows.shape)
    quantise_rows(frozen(rows), frame, result)
    return result


def empty_byte_tiles(k: int, d: int) -> ByteTiles:
    """Returns room for k vectors, all infinitely far until they are set."""
    count = -(-k // LANES)
    words = aligned((count, -(-d // SEGMENT) - (-d // DEPTH), LANES), Word)
    words[:] = 0
    facts = np.zeros((FACTS, count * LANES), np.float32)
    facts[SQUARE] = np.inf
    return ByteTiles(words, facts)


def byte_tiles(rows: Quantised) -> ByteTiles:
    """Lays rows out to be measured against."""
    tiles = empty_byte_tiles(*rows.codes.shape)
    fill_tiles(rows, tiles)
    return tiles
