"""Results for people. Tables go to standard output, and progress and warnings to standard error."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from clusterd.client.results import DROPPED, Document, Model, Prediction, Selection

TEXT_COLUMNS = {"name", "what sets it apart", "model", "algorithm", "created", ""}
LONGEST_OPTION = 100
# Names come from files, so nothing in them may count as markup.
out, err = (Console(markup=False, highlight=False, emoji=False, stderr=stderr) for stderr in (False, True))


def printable(value: object) -> str:
    """Without the control characters that a terminal would obey."""
    text = "" if value is None else f"{value:,.4g}" if isinstance(value, float) else str(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def json_labels(labels: NDArray[np.int32]) -> list[int | None]:
    """Returns the labels as a reply has them, with null for a row that has none."""
    return [None if label == DROPPED else label for label in labels.tolist()]


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Shows a bar on a terminal, and yields the function that moves it."""
    with Progress(console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (
        Column(header, justify="left" if header in TEXT_COLUMNS else "right", no_wrap=header == "model")
        for header in headers
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    out.print(table)


def show_warnings(warnings: Iterable[Document]) -> None:
    """Prints a reply's warnings on standard error."""
    for warning in warnings:
        err.print(f"Warning: {printable(warning['message'])}", style="yellow", soft_wrap=True)


def show_model(model: Model, profile: Document) -> None:
    """Prints a model's clusters, and the columns that it left out."""
    out.print(f"{model.k} clusters in {model.n_rows:,} rows, stored as {model.id}", style="bold", soft_wrap=True)
    if ignored := model.document["ignored"]:
        out.print(printable("Left out: " + ", ".join(f"{column['name']} ({column['reason']})" for column in ignored)))

    clusters = profile["clusters"]
    named = ["name"] if any(one["name"] for one in clusters) else []
    rows = (
        (one["id"], *map(one.get, named), f"{one['size']:,}", f"{one['share']:.1%}", one["description"])
        for one in clusters
    )
    _table(["cluster", *named, "rows", "share", "what sets it apart"], rows)


def _option(value: object) -> str:
    """Writes an option's value, cut short if it is long, as centres or weights are."""
    text = "unset" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_OPTION else f"{text[:LONGEST_OPTION]}..."


def _change_lines(changes: Document, names: dict[int, str | None]) -> Iterator[str]:
    def listed(*ids: int) -> str:
        return ", ".join(f"{one} ({names[one]})" if names.get(one) else str(one) for one in ids)

    for kind in ("kept", "new", "gone"):
        if changes[kind]:
            yield f"{kind.capitalize()}: {listed(*changes[kind])}"
    for split in changes["split"]:
        yield f"Split: {listed(split['from'])} into {listed(*split['into'])}"
    for merge in changes["merged"]:
        yield f"Merged: {listed(*merge['from'])} into {listed(merge['into'])}"

    if (rows := changes.get("rows")) and rows["compared"]:
        moved, compared = rows["moved"], rows["compared"]
        yield f"Moved to another cluster: {moved:,} of the {compared:,} rows in both fits ({moved / compared:.1%})"
    for option, change in changes.get("options", {}).items():
        yield f"Option {option}: was {_option(change['from'])}, is now {_option(change['to'])}"


def show_changes(model: Model, previous: Model | None) -> None:
    """Says what a refit changed. The previous model has the names of the clusters that are gone."""
    assert model.changes is not None
    names = {cluster.id: cluster.name for cluster in [*(previous.clusters if previous else []), *model.clusters]}
    out.print(f"Changes since {model.changes['previous_model']}", style="bold", soft_wrap=True)
    for line in _change_lines(model.changes, names):
        out.print(f"  {printable(line)}", soft_wrap=True)


def show_prediction(prediction: Prediction, model: Model) -> None:
    """Prints how many rows each cluster got."""
    names = {cluster.id: cluster.name for cluster in model.clusters} | {-1: "noise", DROPPED: "dropped"}
    counted = zip(*(values.tolist() for values in np.unique(prediction.labels, return_counts=True)), strict=True)
    rows = (
        (None if label == DROPPED else label, names[label], f"{count:,}", f"{count / len(prediction.labels):.1%}")
        for label, count in counted
    )
    _table(["cluster", "name", "rows", "share"], rows)


def show_selection(selection: Selection) -> None:
    """Prints the recommended k with its reason, and the scores of each k."""
    out.print(f"k = {selection.recommended_k}; structure: {selection.structure}", style="bold")
    out.print(selection.reason)
    marks = dict.fromkeys(selection.alternatives, "alternative") | {selection.recommended_k: "recommended"}
    scores = ["k", "inertia", "silhouette", "separation", "elbow", "stability"]
    _table([*scores, ""], ([*map(row.get, scores), marks.get(int(row["k"] or 0))] for row in selection.scores))


def show_models(summaries: Sequence[Document]) -> None:
    """Prints a line for each stored model."""
    rows = ((one["id"], one["name"], one["k"], f"{one['n_rows']:,}", one["created_at"][:10]) for one in summaries)
    _table(["model", "name", "k", "rows", "created"], rows)
