"""The graph of nearest neighbours against pynndescent, and hdbscan on real embeddings against EVoC."""

from functools import partial

import numpy as np
from evoc import EVoC
from pynndescent import NNDescent
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import NearestNeighbors

from clusterd.core.graph import neighbour_graph
from tests.benchmarks.measuring import RUN, beside, ms, timed
from tests.core.wide_rows import topics

NEIGHBOURS, CHECKED_ROWS, WARM_ROWS = 15, 1000, 3000


def recall(rows, neighbours):
    """The share of the neighbours of some rows that are as near as their true ones."""
    checked = np.random.default_rng(1).choice(len(rows), CHECKED_ROWS, replace=False)
    farthest = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(rows).kneighbors(rows[checked])[0][:, -1:]
    return np.mean(np.linalg.norm(rows[neighbours[checked]] - rows[checked, None], axis=2) <= farthest * (1 + 1e-5))


def our_graph(rows):
    return neighbour_graph(rows, NEIGHBOURS, np.random.default_rng(0), RUN).neighbours


def their_graph(rows):
    return NNDescent(rows, n_neighbors=NEIGHBOURS, n_jobs=-1).neighbor_graph[0]


def graphs(bench, inputs):
    title = f"A graph of {NEIGHBOURS} nearest neighbours (2x pynndescent, at a recall of 95%)"
    bench.table(title, "rows", "pynndescent", "clusterd", "", "its recall", "our recall")
    for name, rows in inputs.items():
        their_graph(rows[:WARM_ROWS])
        (theirs, their_lists), (ours, our_lists) = (timed(partial(f, rows)) for f in (their_graph, our_graph))
        recalls = recall(rows, their_lists), recall(rows, our_lists)
        shares = (f"{share:.1%}" for share in recalls)
        met = theirs >= 2 * ours and recalls[1] >= 0.95
        bench.row(f"{name}, {len(rows):,} x {rows.shape[1]}", *beside(theirs, ours), *shares, met=met)


def clusters(bench, sets):
    title = "Cosine hdbscan through HTTP: adjusted mutual information and time (no worse than EVoC in either)"
    bench.table(title, "set", "classes", "EVoC", "clusters", "time", "clusterd", "clusters", "time")
    for name, (rows, classes) in sets.items():
        EVoC().fit_predict(rows[:WARM_ROWS])
        theirs, their_labels = timed(partial(EVoC().fit_predict, rows), 3)
        dataset = bench.server.upload(rows)
        ours, model = timed(partial(bench.server.fit, dataset_id=dataset, algorithm="hdbscan", metric="cosine"), 3)

        scores = [adjusted_mutual_info_score(classes, found) for found in (their_labels, bench.server.labels(model))]
        cells = f"{scores[0]:.2f}", their_labels.max() + 1, ms(theirs), f"{scores[1]:.2f}", model["k"], ms(ours)
        bench.row(name, len(set(classes)), *cells, met=scores[1] >= scores[0] and ours <= theirs)


def run(bench):
    sets = {path.stem: (np.load(path)["X"], np.load(path)["y"]) for path in bench.files("embeddings", "*.npz")}
    inputs = {name: rows for name, (rows, _) in sets.items()}
    if inputs:
        inputs["all sets"] = np.vstack(list(inputs.values()))
    graphs(bench, inputs | {"generated": topics(np.random.default_rng(0), 300_000, 128, groups=300)})
    clusters(bench, sets)
