"""Wide rows of full rank, and the ways in which such rows can be hard on 8 bits."""

import numpy as np


def topics(rng, n, d, groups=60, apart=0.7):
    """Overlapping groups of uneven size that vary in every direction."""
    members = rng.choice(groups, n, p=rng.dirichlet(np.full(groups, 2.0)))
    return (apart * rng.normal(size=(groups, d))[members] + rng.normal(size=(n, d))).astype(np.float32)


def squares(rows, centres):
    return np.stack([((rows.astype(float) - centre) ** 2).sum(axis=1) for centre in centres], axis=1)


def _with_outliers(rows, farthest):
    rows[:: len(rows) // 5] *= np.geomspace(1e2, farthest, len(rows[:: len(rows) // 5]), dtype=np.float32)[:, None]
    return rows


def _with_far_group(rows, rng):
    rows[:: len(rows) // 8] += 60
    return rows


AWKWARD = {
    "plain": lambda rows, rng: rows,
    "far outliers": lambda rows, rng: _with_outliers(rows, 1e9),
    "outliers whose squares overflow": lambda rows, rng: _with_outliers(rows, 1e36),
    "a small far group": _with_far_group,
    "a huge offset": lambda rows, rng: rows.astype(float) + 1e12,
    "tiny values": lambda rows, rng: rows * np.float32(1e-30),
    "huge values": lambda rows, rng: rows * np.float32(1e30),
    "one dominant column": lambda rows, rng: (
        rows + np.eye(rows.shape[1])[0] * 1e5 * rng.integers(3, size=(len(rows), 1))
    ),
    "columns of all scales": lambda rows, rng: rows * np.geomspace(1e-4, 1e4, rows.shape[1]),
    "tight groups far apart": lambda rows, rng: (
        rows + 1e3 * rng.normal(size=rows.shape)[rng.integers(9, size=len(rows))]
    ),
    "duplicates": lambda rows, rng: rows[(rng.random(len(rows)) ** 3 * len(rows)).astype(int)],
    "signs": lambda rows, rng: np.sign(rows),
    "sparse": lambda rows, rng: np.where(rows > 2, rows, 0),
}
