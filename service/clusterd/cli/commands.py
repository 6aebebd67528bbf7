"""fit, predict, select-k, aggregate and models. Each imports what it needs, so that `--help` is instant."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from clusterd.client import Client, Dataset, Model

REFUSED, NO_SERVER, INTERRUPTED = 1, 3, 130
STANDARD_INPUT = Path("-")
FILE_OPTIONS = ("encoding", "delimiter", "decimal", "sheet")
DELETE_ATTEMPTS = 10

app = typer.Typer()

File = Annotated[
    Path,
    typer.Argument(
        exists=True,
        dir_okay=False,
        allow_dash=True,
        help="CSV, xlsx, Parquet, Arrow, ARFF, JSON or .npy; - is standard input.",
    ),
]
Url = Annotated[
    str | None, typer.Option(help="[default: CLUSTERD_URL, or http://127.0.0.1:8000; the key is CLUSTERD_API_KEY]")
]


def _output_path(path: Path | None) -> Path | None:
    """Checks the path before the work, so that none is wasted."""
    if path and path.suffix.lower() in (".xls", ".ods", ".arrow", ".json", ".npy"):
        raise typer.BadParameter("Name a .csv, .xlsx or .parquet file.")
    if path and not path.absolute().parent.is_dir():
        raise typer.BadParameter(f"There is no folder {path.parent}.")
    return path


Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        dir_okay=False,
        callback=_output_path,
        help="Write the rows as they came, with their clusters, to a .csv, .xlsx or .parquet file.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the server's reply.")]
Features = Annotated[str | None, typer.Option(help="The columns to cluster, with commas between them.")]
Options = Annotated[
    list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="Any option of the API; may be repeated.")
]


@contextmanager
def _connected(url: str | None) -> Iterator["Client"]:
    from clusterd.cli.display import printable
    from clusterd.client import ApiError, Client, NoServerError

    try:
        with Client(url, retries=2) as client:
            yield client
    except (ApiError, OSError) as error:
        typer.echo(f"clusterd: {printable(error)}", err=True)
        raise typer.Exit(NO_SERVER if isinstance(error, NoServerError) else REFUSED) from None
    except KeyboardInterrupt:
        typer.echo("clusterd: cancelled.", err=True)
        raise typer.Exit(INTERRUPTED) from None


def _rows(file: Path) -> Path | bytes:
    """Returns a file's path, or the bytes of a stream, which could not be read a second time."""
    if file == STANDARD_INPUT:
        return sys.stdin.buffer.read()
    return file if file.is_file() else file.read_bytes()


def _format_of(output: Path) -> str:
    return {".xlsx": "xlsx", ".parquet": "parquet"}.get(output.suffix.lower(), "csv")


@contextmanager
def _as_dataset(client: "Client", rows: Path | bytes, options: dict[str, Any]) -> Iterator["Dataset"]:
    """Stores the rows for the moment, since a model gives its training rows back only from a dataset."""
    from clusterd.client import ApiError, NoServerError

    dataset = client.upload(rows, missing="keep", **{name: options.get(name) for name in FILE_OPTIONS})
    try:
        yield dataset
    finally:
        for _ in range(DELETE_ATTEMPTS):  # a job that was just cancelled holds its dataset until it has stopped
            try:
                client.delete(dataset)
                break
            except (ApiError, NoServerError):
                time.sleep(0.2)
        else:
            typer.echo(f"clusterd: the rows are still stored. Delete /datasets/{dataset.id}.", err=True)


def _options(pairs: list[str] | None, **named: object) -> dict[str, Any]:
    if malformed := [pair for pair in pairs or [] if "=" not in pair]:
        raise typer.BadParameter(f"{malformed[0]} is not OPTION=VALUE.", param_hint="--set")
    return named | dict(pair.split("=", 1) for pair in pairs or [])


def _previous(client: "Client", model_id: str) -> "Model | None":
    """Fetches the model before, for its names. Someone may have deleted it since the fit."""
    from clusterd.client import ApiError

    with suppress(ApiError):
        return client.model(model_id)
    return None


@app.command()
def fit(
    file: File,
    k: Annotated[str | None, typer.Option("--k", "-k", help="The number of clusters. [default: auto]")] = None,
    algorithm: Annotated[
        str | None, typer.Option(help="The method; /docs on the server lists them. [default: kmeans]")
    ] = None,
    features: Features = None,
    previous_model: Annotated[
        str | None, typer.Option(help="A model's id or alias. Keep its options, ids and names, and show what changed.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="A label for people. [default: the file's name]")] = None,
    pairs: Options = None,
    output: Output = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Cluster a file's rows, and store the model."""
    from clusterd.cli import display

    name = name or (None if file == STANDARD_INPUT else file.name[:200])
    options = _options(pairs, k=k, algorithm=algorithm, features=features, previous_model=previous_model, name=name)
    with _connected(url) as client, ExitStack() as stack:
        rows = stack.enter_context(_as_dataset(client, _rows(file), options)) if output else _rows(file)
        with display.progress_bar("Fitting") as progress:
            model = client.fit(rows, progress=progress, **options)

        assert model.labels is not None
        if as_json:
            typer.echo(json.dumps(model.document | {"labels": display.json_labels(model.labels)}))
        else:
            display.show_model(model, client.profile(model))
            if model.changes:
                display.show_changes(model, _previous(client, model.changes["previous_model"]))
        display.show_warnings(model.warnings)
        if output:
            output.write_bytes(client.labelled_rows(model, _format_of(output)))


@app.command()
def predict(
    model: Annotated[str, typer.Argument(help="A model's id, or an alias.")],
    file: File,
    pairs: Options = None,
    output: Output = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Label a file's rows with a stored model."""
    from clusterd.cli import display

    options = _options(pairs)
    with _connected(url) as client:
        rows = _rows(file)
        prediction = client.predict(model, rows, **options)
        if as_json:
            typer.echo(json.dumps(prediction.document))
        else:
            display.show_prediction(prediction, client.model(prediction.model_id))
        display.show_warnings(prediction.warnings)
        if output:
            output.write_bytes(client.predict_rows(prediction.model_id, rows, _format_of(output), **options))


@app.command()
def select_k(
    file: File,
    k_min: int | None = None,
    k_max: Annotated[int | None, typer.Option(help="[default: 10, or more if the rows call for it]")] = None,
    features: Features = None,
    pairs: Options = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Recommend a number of clusters for a file's rows."""
    from clusterd.cli import display

    options = _options(pairs, k_min=k_min, k_max=k_max, features=features)
    with _connected(url) as client, display.progress_bar("Trying values of k") as progress:
        selection = client.select_k(_rows(file), progress=progress, **options)
    if as_json:
        typer.echo(json.dumps(selection.document))
    else:
        display.show_selection(selection)
    display.show_warnings(selection.warnings)


@app.command()
def aggregate(
    file: File,
    by: Annotated[str, typer.Option(help="The column of customers.")],
    time: Annotated[str | None, typer.Option(help="The column of dates, for recency.")] = None,
    amount: Annotated[str | None, typer.Option(help="The column of amounts, or several to multiply: a,b.")] = None,
    order: Annotated[str | None, typer.Option(help="The column of orders, for frequency. [default: rows]")] = None,
    shares: Annotated[str | None, typer.Option(help="A category, for each level's share of the amount.")] = None,
    as_of: Annotated[str | None, typer.Option(help="The day that recency counts from. [default: the last]")] = None,
    pairs: Options = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            dir_okay=False,
            callback=_output_path,
            help="A .csv or .parquet file. [default: print CSV]",
        ),
    ] = None,
    url: Url = None,
) -> None:
    """Turn a purchase log into a row for each customer, which `clusterd fit` takes."""
    from clusterd.cli import display

    file_format = _format_of(output) if output else "csv"
    if file_format == "xlsx":
        raise typer.BadParameter("Name a .csv or .parquet file.", param_hint="--output")

    options = _options(pairs, by=by, time=time, amount=amount, order=order, shares=shares, as_of=as_of)
    with _connected(url) as client:
        with display.progress_bar("Aggregating") as progress:
            customers = client.aggregate(_rows(file), progress=progress, **options)
        try:
            content = client.rows(customers, file_format)
        finally:
            client.delete(customers)

        display.show_warnings(customers.document["warnings"])
        if output:
            output.write_bytes(content)
        else:
            sys.stdout.buffer.write(content)


@app.command()
def models(limit: Annotated[int, typer.Option(min=1)] = 50, as_json: AsJson = False, url: Url = None) -> None:
    """List stored models, newest first."""
    from clusterd.cli import display

    with _connected(url) as client:
        summaries = list(islice(client.models(), limit))
    if as_json:
        typer.echo(json.dumps(summaries))
    else:
        display.show_models(summaries)
