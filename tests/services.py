"""PostgreSQL, S3 and Dask as real local processes. Without the programs their tests skip, which CI does not allow."""

import contextlib
import glob
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile

import psutil
import psycopg
import pytest
from distributed import Client
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.harness import eventually

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def program(name, package, *folders):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *folders]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; it comes with {package}")
    return path


@contextlib.contextmanager
def running(*command, **options):
    with psutil.Popen(list(map(str, command)), **QUIET, **options) as process:
        try:
            yield process
        finally:
            for member in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()


@contextlib.contextmanager
def dask_cluster(worker_bytes="auto"):
    """Yields a scheduler's address, and the processes of its two workers and of itself."""
    (port,), dask = free_ports(1), [sys.executable, "-m", "dask"]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    sizes = ["--nworkers", 2, "--nthreads", 1, "--memory-limit", worker_bytes]
    with (
        running(*dask, "scheduler", "--port", port, *local) as scheduler,
        running(*dask, "worker", address, *sizes, *local) as workers,
    ):
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, (workers, scheduler)


class Postgres:
    def __init__(self, folder):
        self._control = program("pg_ctl", "PostgreSQL", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True))
        self._folder, (self._port,) = folder, free_ports(1)
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self.control("initdb", "-o", "--auth=trust --username=clusterd --encoding=UTF8 --no-sync")

    def control(self, *arguments):
        subprocess.run([self._control, "-D", self._folder, *arguments], user=self._user, cwd="/", check=True, **QUIET)

    def start(self):
        self.control("start", "-w", "-o", f"-p {self._port} -h 127.0.0.1 -k ''")

    def new_database(self):
        server, name = f"postgresql://clusterd@127.0.0.1:{self._port}", f"test_{secrets.token_hex(4)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        yield server
        server.control("stop", "-m", "immediate")


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


@pytest.fixture(scope="session")
def s3_url(tmp_path_factory):
    """A bucket, with the variables that reach it set for the processes that tests start."""
    weed, ports = program("weed", "SeaweedFS", ".venv/services/bin"), free_ports(8)
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    endpoint = f"http://127.0.0.1:{ports[0]}"
    flags = [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=100",
        f"-dir={tmp_path_factory.mktemp('s3')}",
    ]

    login = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    shell = [weed, "shell", f"-master=127.0.0.1:{ports[2]}.{ports[3]}"]

    def takes_files():
        with contextlib.suppress(BaseError, FileNotFoundError, subprocess.TimeoutExpired):
            subprocess.run(shell, input=b"s3.bucket.create -name models\n", timeout=15, check=False, **QUIET)
            return S3Store("models", retry_config={"max_retries": 0}).put("probe", b"x")

    with pytest.MonkeyPatch.context() as patch:
        for name, value in (
            login | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "local"}
        ).items():
            patch.setenv(name, value)
        with running(weed, "server", *flags, *(f"-{name}={port}" for name, port in zip(names, ports, strict=True))):
            eventually(takes_files, seconds=60, every=0.5)
            yield "s3://models"
