"""A child process that runs one function at a time, and that can be stopped or killed alone."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from clusterd import logs
from clusterd.errors import explained, unexpected
from clusterd.memory import frozen_heap, keep_freed, release_freed

if TYPE_CHECKING:
    from clusterd.core.run import Run

T = TypeVar("T")
log = logging.getLogger(__name__)

TICK_SECONDS = 0.2
# A computation looks for a stop between its steps. One that is deep in a long step is killed.
STOP_GRACE_SECONDS = 0.5
REPORT_SECONDS = 0.05
IDLE_SECONDS = 5


class WorkerDiedError(Exception):
    """The process is gone; the next call starts another."""


class StoppedError(Exception):
    """The call was given up, as its caller wished."""


class WorkerSetup(NamedTuple):
    """Says how a child process runs."""

    name: str
    threads: int
    memory: int  # the bytes that one call may use
    niceness: int
    keeps_freed: bool  # whether it holds on to freed memory for its next call
    warm_up: Callable[[], None]  # must pickle, and import what it needs only when it is called


class WorkerMessage(NamedTuple):
    """Carries a call's progress, result or error from the child to its parent."""

    kind: Literal["progress", "result", "error"]
    value: Any


class _Reporter:
    """The child's `on_progress`, which is also where it learns that it should stop."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()
        self._next = time.monotonic() + REPORT_SECONDS
        self._stopped = False

    def __call__(self, share: float) -> None:
        with self._lock:
            if time.monotonic() >= self._next:
                self._next = time.monotonic() + REPORT_SECONDS
                self._pipe.send(WorkerMessage("progress", share))
                self._stopped = self._pipe.poll()
            if self._stopped:
                raise StoppedError


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)


def _serve(pipe: Connection, setup: WorkerSetup) -> None:
    for signalled in (signal.SIGINT, signal.SIGTERM):  # sent to the whole group, but it is the parent's to act on
        signal.signal(signalled, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    logs.configure()

    with frozen_heap():  # imports come last, so that a parent can start children before it loads anything heavy
        from clusterd.core.run import Run

        setup.warm_up()
    os.nice(setup.niceness)
    if setup.keeps_freed:
        keep_freed()
    pipe.send(WorkerMessage("result", None))

    while True:
        try:
            if not pipe.poll(IDLE_SECONDS):
                release_freed()
            call = pipe.recv()
        except (EOFError, OSError):
            return
        if call is not None:  # None asks to stop, and may come after the call has ended
            pipe.send(_attempt(call, Run(setup.threads, on_progress=_Reporter(pipe), memory=setup.memory)))
        del call


def _attempt(call: Callable[["Run"], object], run: "Run") -> WorkerMessage:
    try:
        return WorkerMessage("result", call(run))
    except StoppedError as stopped:
        return WorkerMessage("error", stopped.with_traceback(None))
    except BaseException as error:  # a panic in a Rust library is no Exception
        known = explained(error)
        if known is None:
            log.exception("A call failed in a worker process.")
        return WorkerMessage("error", (known or unexpected()).with_traceback(None))


class Worker:
    """Runs functions in a child process, for one thread at a time. It is spawned, because the parent has threads."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._child: tuple[multiprocessing.process.BaseProcess, Connection] | None = None
        self.is_warm = False

    def start(self) -> Connection:
        """Starts the process unless it is running, without waiting for it."""
        if self._child is None or not self._child[0].is_alive():
            self.kill()
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, self._setup), name=self._setup.name, daemon=True)
            process.start()
            theirs.close()
            self._child = process, ours
        return self._child[1]

    def warm_up(self, should_continue: Callable[[float], bool] = lambda progress: True) -> Connection:
        """Starts the process if need be, and waits until it has loaded its kernels."""
        pipe = self.start()
        if not self.is_warm:
            self._await(pipe, should_continue)
            self.is_warm = True
        return pipe

    def call(
        self, function: Callable[["Run"], T], should_continue: Callable[[float], bool] = lambda progress: True
    ) -> T:
        """Runs a function, which must pickle, in the process.

        `should_continue` is asked at every tick, with the progress, and stops the call by returning False.
        """
        pipe = self.warm_up(should_continue)
        try:
            pipe.send(function)
        except OSError:
            self.kill()
            raise WorkerDiedError from None
        result: T = self._await(pipe, should_continue)
        return result

    def _await(self, pipe: Connection, should_continue: Callable[[float], bool]) -> Any:
        progress = 0.0
        tick = time.monotonic() + TICK_SECONDS
        stopping = False
        while True:
            try:
                message: WorkerMessage | None = pipe.recv() if pipe.poll(max(0, tick - time.monotonic())) else None
            except (EOFError, OSError):
                self.kill()
                raise WorkerDiedError from None

            if message and message.kind == "result":
                return message.value
            if message and message.kind == "error":
                raise message.value
            progress = max(progress, message.value) if message else progress

            if time.monotonic() >= tick:
                if stopping:
                    self.kill()
                    raise StoppedError
                if stopping := not should_continue(progress):
                    with suppress(OSError):
                        pipe.send(None)
                tick = time.monotonic() + (STOP_GRACE_SECONDS if stopping else TICK_SECONDS)

    def kill(self) -> None:
        """Ends the process at once. The next call starts another."""
        child, self._child, self.is_warm = self._child, None, False
        if child:
            process, pipe = child
            process.kill()
            process.join()
            pipe.close()
