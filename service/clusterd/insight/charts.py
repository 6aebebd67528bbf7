"""Charts as SVG or PNG. Each writes a cluster's id on its marks, so that colour is never the only cue."""

import io
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clusterd.core.arrays import Points
from clusterd.core.metrics.silhouette import EXACT_ROWS, silhouettes
from clusterd.core.run import Run
from clusterd.core.seeding import Workspace
from clusterd.errors import not_applicable
from clusterd.insight.descriptions import effects_of, encoded_columns
from clusterd.insight.projection import HUES, colour_of, inertias_of, principal_plane
from clusterd.model.model import Model

Names = Mapping[int, str]
LEGEND_CLUSTERS, LABELLED_CLUSTERS, HEAT_COLUMNS = 16, 100, 30
INK = "#22262b"
CHINESE_FONTS = [
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "PingFang SC",
    "Microsoft YaHei",
    "Droid Sans Fallback",
]
_INSTALLED = {font.name for font in font_manager.fontManager.ttflist}
STYLE: dict[Any, Any] = {
    "font.family": ["DejaVu Sans", *(font for font in CHINESE_FONTS if font in _INSTALLED), "sans-serif"],
    "font.size": 9,
    "text.parse_math": False,  # a name with dollar signs is text
    "svg.fonttype": "none",  # the viewer's fonts draw it, whatever the script
    "svg.hashsalt": "clusterd",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.edgecolor": "#8a9099",
    "figure.constrained_layout.use": True,
}
SCORES = {
    "inertia": "Inertia (look for the bend)",
    "silhouette": "Silhouette (higher is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher)",
    "davies_bouldin": "Davies-Bouldin (lower)",
    "gap": "Gap to noise (higher)",
    "stability": "Stability (higher)",
}


def _short(text: str, most: int = 28) -> str:
    text = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)  # XML has no way to write these
    return text if len(text) <= most else text[: most - 1] + "…"


def _title(cluster: int, names: Names) -> str:
    return f"{cluster} {_short(names.get(cluster, ''))}".strip()


def _scatter(model: Model, names: Names) -> Figure:
    sample = model.sample
    preprocessor = model.preprocessor
    figure = Figure((8, 5.5))
    axes = figure.subplots()
    if sample.prepared.shape[1] == len(preprocessor.names) == 2 and model.predictor.metric != "cosine":
        points = sample.encoded
        centres = preprocessor.unprepare(model.predictor.centres_by_id)
        titles = preprocessor.names
    else:
        place, titles, _ = principal_plane(model)
        points = place(sample.prepared)
        centres = place(model.predictor.centres_by_id)
    colours = list(map(colour_of, sample.labels.tolist()))
    axes.scatter(points[:, 0], points[:, 1], s=np.clip(12_000 / len(points), 5, 30), c=colours, linewidths=0, alpha=0.8)
    for cluster, centre in zip(model.cluster_ids[:LABELLED_CLUSTERS].tolist(), centres, strict=False):
        badge = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": colour_of(cluster), "linewidth": 1.5}
        axes.annotate(str(cluster), centre, ha="center", va="center", fontsize=7.5, color=INK, bbox=badge)
    if 0 < len(centres) <= LEGEND_CLUSTERS:
        for cluster, size in zip(model.cluster_ids.tolist(), model.sizes, strict=True):
            axes.scatter([], [], color=colour_of(cluster), label=f"{_title(cluster, names)} ({size:,} rows)")
        figure.legend(loc="outside right upper", frameon=False)
    note = "" if sample.is_whole else f", a sample of {len(points):,} rows"
    note += "; noise is grey" if sample.labels.min() < 0 else ""
    axes.set(xlabel=_short(titles[0], 60), ylabel=_short(titles[1], 50), title=f"{len(centres)} clusters{note}")
    return figure


def _tall_figure(clusters: int, width: float) -> Figure:
    return Figure((width, max(4, 1.8 + 0.19 * clusters)))


def _silhouette(model: Model, names: Names) -> Figure:
    sample = model.sample
    shown = model.cluster_ids[:LABELLED_CLUSTERS]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(sample.labels >= 0))[:EXACT_ROWS]
    if len(shown) < 2:
        raise not_applicable("silhouettes", "they compare clusters, and it has fewer than two")
    labels = model.cluster_ids.searchsorted(sample.labels[rows]).astype(np.int32)
    weights = sample.weights[rows]
    widths = silhouettes(Workspace.of(Points.of(sample.prepared[rows], weights), np.float64), [labels], Run())[0]
    figure = _tall_figure(len(shown), 7)
    axes = figure.subplots()
    # Half of the height is shared evenly, so that a small cluster is still seen and labelled.
    heights = model.sizes[: len(shown)] / model.sizes[: len(shown)].sum() + 2 / len(shown)
    tops = np.cumsum(heights) - heights
    for position, cluster in enumerate(shown.tolist()):
        own = np.repeat(np.sort(widths[labels == position])[::-1], 2)
        rungs = np.linspace(tops[position], tops[position] + 0.88 * heights[position], len(own))
        axes.fill_betweenx(rungs, own, color=colour_of(cluster), linewidth=0)
    axes.axvline(mean := float(np.average(widths, weights=weights)), color=INK, linestyle="--", linewidth=1)
    axes.set_yticks(tops + 0.44 * heights, [_title(cluster, names) for cluster in shown.tolist()])
    note = "" if len(rows) == model.sizes.sum() else f", from {len(rows):,} rows"
    axes.set(
        xlabel="Silhouette of each row (below 0, another cluster is nearer)",
        ylim=(heights.sum(), 0),
        title=f"Mean silhouette {mean:.2f}{note}",
    )
    return figure


def _profile(model: Model, names: Names) -> Figure:
    effects = effects_of(model)[:LABELLED_CLUSTERS]
    columns = encoded_columns(model)
    shown = model.cluster_ids[:LABELLED_CLUSTERS].tolist()
    if not shown:
        raise not_applicable("profile", "all of its rows are noise")
    strongest = np.sort(np.argsort(-np.abs(effects).max(axis=0), kind="stable")[:HEAT_COLUMNS])
    figure = _tall_figure(len(shown) + 4, max(6, 3 + 0.42 * len(strongest)))
    axes = figure.subplots()
    cells = axes.pcolormesh(
        effects[:, strongest], cmap="RdBu_r", vmin=-2.5, vmax=2.5, edgecolors="white", linewidth=0.5
    )
    if len(shown) <= LEGEND_CLUSTERS:
        for (row, column), effect in np.ndenumerate(effects[:, strongest]):
            ink = "white" if abs(effect) > 1.5 else INK
            axes.text(column + 0.5, row + 0.5, f"{effect:+.1f}", ha="center", va="center", fontsize=7.5, color=ink)
    axes.scatter(np.full(len(shown), -0.2), np.arange(len(shown)) + 0.5, c=list(map(colour_of, shown)), s=40)
    titles = [
        _short(columns[at].feature if columns[at].level is None else f"{columns[at].feature}: {columns[at].level}")
        for at in strongest
    ]
    axes.set_xticks(np.arange(len(titles)) + 0.5, titles, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(shown)) + 0.5, [_title(cluster, names) for cluster in shown])
    axes.set(
        xlim=(-0.4, len(titles)), ylim=(len(shown), 0), title="How each cluster differs from all rows", frame_on=False
    )
    axes.tick_params(length=0)
    figure.colorbar(cells, label="Standard deviations", shrink=0.7, extend="both")
    return figure


def _convergence(model: Model, names: Names) -> Figure:
    inertias, figure = inertias_of(model), Figure((6.5, 4))
    axes = figure.subplots()
    axes.plot(inertias, color=HUES[0], marker="o", markersize=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Iteration", ylabel="Inertia", title=f"Inertia ends at {inertias[-1]:.6g}")
    return figure


def _curves(selection: Mapping[str, Any]) -> Figure:
    figure = Figure((10, 5.6))
    chosen = selection["recommended_k"]
    ks = [row["k"] for row in selection["scores"]]
    for axes, (score, title) in zip(figure.subplots(2, 3, sharex=True).flat, SCORES.items(), strict=True):
        values = np.array([row[score] for row in selection["scores"]], float)
        axes.axvline(chosen, color=HUES[1], linewidth=6, alpha=0.4)
        axes.plot(ks, values, color=HUES[0], marker="o", markersize=3)
        if (best := selection["by_method"][{"inertia": "elbow"}.get(score, score)]) in ks:
            axes.plot(best, values[ks.index(best)], marker="o", markersize=9, markerfacecolor="none", color=INK)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_title(title, fontsize=9)
    figure.suptitle(
        f"Recommended: k = {chosen} (the band); structure: {selection['structure']}. "
        "A ring marks each score's own choice.",
        x=0.01,
        ha="left",
    )
    figure.supxlabel("k", fontsize=9)
    return figure


def _rendered(draw: Callable[[], Figure], image_format: str) -> bytes:
    """Styles are global to a process, so this is for one that does one thing at a time."""
    buffer = io.BytesIO()
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # they would quote callers' names
        draw().savefig(buffer, format=image_format, dpi=130, metadata={"Date": None} if image_format == "svg" else None)
    return buffer.getvalue()


def model_chart(model: Model, names: Names, chart: str, image_format: str) -> bytes:
    """Draws one of a model's charts, whose clusters have these names."""
    draw = {"scatter": _scatter, "silhouette": _silhouette, "profile": _profile, "convergence": _convergence}[chart]
    return _rendered(lambda: draw(model, names), image_format)


def selection_chart(selection: Mapping[str, Any], image_format: str) -> bytes:
    """Draws each score of a k-selection against k."""
    return _rendered(lambda: _curves(selection), image_format)
