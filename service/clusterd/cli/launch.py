"""Starts a server or a worker. Children are started first, so that they load while this process does."""

import logging
import shlex
import signal
import socket
import threading

from clusterd.access import keys_of
from clusterd.errors import InvalidInputError, UnavailableError
from clusterd.jobs.worker_set import running_workers
from clusterd.memory import frozen_heap
from clusterd.operations.warmup import warm_worker
from clusterd.settings import Settings

log = logging.getLogger(__name__)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise UnavailableError(
            "cannot_listen", f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(settings: Settings) -> None:
    """Runs the API and its pool until a signal comes and they have drained."""
    keys = keys_of(settings)
    with (
        _listen(settings.host, settings.port) as listener,
        running_workers(settings, warm_worker, serving=True) as worker_set,
    ):
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info("Listening on http://%s:%d, with data in %s", host, listener.getsockname()[1], settings.data_dir)
        if keys and not settings.api_keys.get_secret_value().strip(", "):
            log.info(
                "Requests need an API key. To show it, run: clusterd key --data-dir %s",
                shlex.quote(str(settings.data_dir.absolute())),
            )

        with frozen_heap():
            from clusterd.api.server import DrainingServer

        DrainingServer(settings, worker_set).run([listener])


def work(settings: Settings) -> None:
    """Runs a pool without an API, on a shared database, until a signal comes and it has drained."""
    if not settings.is_shared:
        raise InvalidInputError(
            "invalid_setting",
            "A separate worker needs a shared database. "
            "Set CLUSTERD_DATABASE_URL and CLUSTERD_BLOB_URL, or raise CLUSTERD_WORKERS.",
        )

    stop = threading.Event()
    for signalled in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signalled, lambda *_: stop.set())

    with running_workers(settings, warm_worker, serving=False) as worker_set:
        from clusterd.jobs.pool import Pool
        from clusterd.operations.job_kinds import JOB_KINDS
        from clusterd.storage.store import open_store

        with open_store(settings) as store:
            pool = Pool(store, worker_set, settings, JOB_KINDS)
            pool.start()
            log.info("Taking jobs")
            stop.wait()
            pool.stop(settings.drain_seconds)
            pool.join()
