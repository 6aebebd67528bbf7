"""The `clusterd` command. Each command imports what it needs, so that `--help` is instant."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clusterd.cli import commands
from clusterd.errors import ClusterdError, InvalidInputError

if TYPE_CHECKING:
    from clusterd.settings import Settings
    from clusterd.storage.copying import CopyReport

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
    from clusterd.settings import read_settings

    return read_settings(**given)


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
    from clusterd.cli import launch

    launch.serve(settings)


@app.command()
def worker(data_dir: DataDir = None, workers: Workers = None) -> None:
    """Add pool capacity to servers on a shared database."""
    settings = _settings(data_dir=data_dir, workers=workers)
    from clusterd.cli import launch

    launch.work(settings)


@app.command()
def key(data_dir: DataDir = None) -> None:
    """Show the API key that a server made for itself."""
    from clusterd.access import key_file

    path = key_file(_settings(data_dir=data_dir))
    if not path.exists():
        raise InvalidInputError(
            "no_key",
            f"There is no key in {path.parent}. A server makes one only when others can reach it and it has none.",
        )
    typer.echo(path.read_text().strip())


def _print_report(report: "CopyReport") -> None:
    """Says what was copied, and fails if anything was not."""

    def counted(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{count} {table}" for table, count in counts.items())

    typer.echo(f"Copied {counted(report.merged.added) or 'nothing new'}.")
    if report.merged.updated:
        typer.echo(f"Updated {counted(report.merged.updated)}.")
    if report.failures:
        sys.exit("\n  ".join(["clusterd: These were not copied; everything else was.", *report.failures]))


@app.command()
def backup(to: Annotated[Path, typer.Argument(help="A new folder.")], data_dir: DataDir = None) -> None:
    """Copy everything, even while it is being served, into a folder that `serve --data-dir` or `migrate` takes."""
    from clusterd.storage.backups import back_up

    _print_report(back_up(_settings(data_dir=data_dir), to))


@app.command()
def migrate(data_dir: DataDir = None) -> None:
    """Copy a data folder, whole, into CLUSTERD_DATABASE_URL and CLUSTERD_BLOB_URL. The folder stays as it is."""
    target = _settings(data_dir=data_dir)
    if not target.is_shared:
        raise InvalidInputError(
            "invalid_setting", "Set CLUSTERD_DATABASE_URL and CLUSTERD_BLOB_URL to where the data should go."
        )
    from clusterd.storage.copying import copy_store
    from clusterd.storage.store import open_store

    source = target.embedded_in(target.data_dir)
    # The first opening refuses a folder without data, and the second one that a server is using.
    with open_store(source, beside_server=True), open_store(source) as old, open_store(target) as new:
        report = copy_store(old, new)
    _print_report(report)


@app.command()
def openapi() -> None:
    """Print the OpenAPI description of the API."""
    from clusterd.api.app import describe_api

    typer.echo(json.dumps(describe_api(), indent=1))


def main() -> None:
    """Runs the command, and turns an expected failure into one line and exit status 1."""
    try:
        app()
    except ClusterdError as error:
        sys.exit(f"clusterd: {error.detail}")
    except OSError as error:  # such as a full disk, or a folder that may not be written
        sys.exit(f"clusterd: {error}")
