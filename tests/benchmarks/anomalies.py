"""Anomaly scores of default fits to rows that hold the anomalies, against IsolationForest."""

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from tests.samples import csv

SEEDS = range(3)


def our_auc(server, rows, truth):
    return roc_auc_score(truth, server.predict(server.fit(rows), rows, include="anomaly")["anomaly_scores"])


def their_auc(rows, truth, seed):
    return roc_auc_score(truth, -IsolationForest(random_state=seed).fit(rows).score_samples(rows))


def run(bench):
    title = "Anomalies: AUC (0.02 above on the mean; no set under 0.5 where the peer is over 0.7)"
    bench.table(title, "set", "IsolationForest", "as a matrix", "as a table")
    aucs = []
    for path in bench.files("anomalies", "*.npz"):
        rows, truth = (np.load(path)[name] for name in "Xy")
        theirs = np.mean([their_auc(rows, truth, seed) for seed in SEEDS])
        ours = [our_auc(bench.server, form, truth) for form in (rows, csv(pl.DataFrame(rows)))]
        aucs.append([theirs, *ours])
        bench.row(path.stem, *(f"{auc:.2f}" for auc in aucs[-1]), met=theirs <= 0.7 or min(ours) >= 0.5)
    if aucs:
        theirs, *ours = np.mean(aucs, axis=0)
        bench.row("mean", *(f"{auc:.3f}" for auc in (theirs, *ours)), met=min(ours) >= theirs + 0.02)
