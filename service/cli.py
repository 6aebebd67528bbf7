"""The `clusterd` command. Each command imports what it needs, so that `--help` is instant."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from service.errors import ClusterdError, InvalidInputError
from service.terminal import commands

if TYPE_CHECKING:
    from service.settings import Settings

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    help="Clustering as a service.",
)

app.add_typer(commands.app)

DataDir = Annotated[Path | None, typer.Option(help="Where the database and the models live. [default: clusterd-data]")]
Workers = Annotated[int | None, typer.Option(help="Large jobs at a time. [default: one for every two cores]")]


def _settings(**given: Any) -> "Settings":
    from pydantic import ValidationError

    from service.settings import Settings

    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInputError(
            "invalid_setting", "".join(f"CLUSTERD_{name}: ".upper() for name in problem["loc"]) + problem["msg"]
        ) from None


@app.command()
def serve(
    host: Annotated[
        str | None, typer.Option(help="Any address but loopback needs an API key. [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, typer.Option(help="[default: 8000]")] = None,
    data_dir: DataDir = None,
    workers: Workers = None,
) -> None:
    """Run the API and its worker pool."""
    settings = _settings(host=host, port=port, data_dir=data_dir, workers=workers)
    from service import launch

    launch.serve(settings)


@app.command()
def worker(data_dir: DataDir = None, workers: Workers = None) -> None:
    """Add pool capacity to servers on a shared database."""
    settings = _settings(data_dir=data_dir, workers=workers)
    from service import launch

    launch.work(settings)


@app.command()
def key(data_dir: DataDir = None) -> None:
    """Show the API key that a server made for itself."""
    from service.access import key_file

    path = key_file(_settings(data_dir=data_dir))
    if not path.exists():
        raise InvalidInputError(
            "no_key",
            f"There is no key in {path.parent}. A server makes one only when others can reach it and it has none.",
        )
    typer.echo(path.read_text().strip())


def _copy(source: "Settings", target: "Settings", *, beside_server: bool) -> None:
    from service.storage.copying import copy_store
    from service.storage.store import open_store

    with (
        open_store(source, beside_server=True),
        open_store(source, beside_server=beside_server) as old,
        open_store(target) as new,
    ):
        copied = copy_store(old, new)
    typer.echo(f"Copied {', '.join(f'{count} {table}' for table, count in copied.items()) or 'nothing new'}.")


@app.command()
def backup(to: Annotated[Path, typer.Argument(help="A new folder.")], data_dir: DataDir = None) -> None:
    """Copy everything, even while it is being served, into a folder that `serve --data-dir` or `migrate` takes."""
    source = _settings(data_dir=data_dir)
    if to.exists() and any(to.iterdir()):
        raise InvalidInputError("invalid_setting", f"{to} is not empty. Name a new folder.")
    _copy(source, source.embedded_in(to), beside_server=True)


@app.command()
def migrate(data_dir: DataDir = None) -> None:
    """Copy a data folder, whole, into CLUSTERD_DATABASE_URL and CLUSTERD_BLOB_URL. The folder stays as it is."""
    target = _settings(data_dir=data_dir)
    if not target.is_shared:
        raise InvalidInputError(
            "invalid_setting", "Set CLUSTERD_DATABASE_URL and CLUSTERD_BLOB_URL to where the data should go."
        )
    _copy(target.embedded_in(target.data_dir), target, beside_server=False)


@app.command()
def openapi() -> None:
    """Print the OpenAPI description of the API."""
    from service.api.app import create_app

    typer.echo(json.dumps(create_app().openapi(), indent=1))


def main() -> None:
    try:
        app()
    except ClusterdError as error:
        sys.exit(f"clusterd: {error.detail}")
