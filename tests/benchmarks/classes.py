"""Default fits of real tables at the true k, against StandardScaler with scikit-learn's KMeans."""

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

SEEDS = range(5)


def our_ari(server, content, k, seed):
    return server.fit(content, k=k, seed=seed, truth_column="class")["evaluation"]["ari"]


def their_ari(frame, k, seed):
    features = frame.drop("class")
    rows = StandardScaler().fit_transform(features.to_dummies(pl.selectors.string()).to_numpy())
    return adjusted_rand_score(frame["class"], KMeans(k, n_init=10, random_state=seed).fit_predict(rows))


def run(bench):
    bench.table("Classes: adjusted Rand index at the true k (0.02 above on the mean)", "table", "scikit-learn", "ours")
    scores = []
    for path in bench.files("classes", "*.csv"):
        frame = pl.read_csv(path, infer_schema_length=None)
        k = frame["class"].n_unique()
        pairs = [(their_ari(frame, k, seed), our_ari(bench.server, path.read_bytes(), k, seed)) for seed in SEEDS]
        scores.append(np.mean(pairs, axis=0))
        bench.row(path.stem, *(f"{ari:.2f}" for ari in scores[-1]))
    if scores:
        theirs, ours = np.mean(scores, axis=0)
        bench.row("mean", f"{theirs:.3f}", f"{ours:.3f}", met=ours >= theirs + 0.02)
