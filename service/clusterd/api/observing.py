"""The record of every request: an id in its reply, a measurement, and a line in the log."""

import logging
import os
import re
import time
from itertools import count

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clusterd.api.metrics import PrometheusMetrics

log = logging.getLogger(__name__)

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
CLIENT_CLOSED_REQUEST = 499  # as nginx has it


def _is_routine(method: str, route: str, status: int) -> bool:
    return route.startswith("/health") or (status < 400 and (method == "GET" or route == "/predict"))


class ObservingMiddleware:
    """Gives each request an id, times it and logs it.

    As the outermost layer, it leaves `header_map` and `request_id` in the scope, and `status` once that is sent.
    """

    def __init__(self, app: ASGIApp, metrics: PrometheusMetrics, *, log_all: bool) -> None:
        self._app, self._metrics, self._log_all = app, metrics, log_all
        self._id_prefix, self._ids = os.urandom(4).hex().encode(), count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        started = time.perf_counter()
        scope["header_map"] = dict(scope["headers"])
        request_id = scope["header_map"].get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%x" % (self._id_prefix, next(self._ids))
        scope["request_id"] = request_id.decode()

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["status"] = message["status"]
                stamps = (b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message["headers"], *stamps]
            await send(message)

        await self._app(scope, receive, stamped)
        self._record(scope, time.perf_counter() - started)

    def _record(self, scope: Scope, seconds: float) -> None:
        method, status = scope["method"], scope.get("status", CLIENT_CLOSED_REQUEST)
        route = scope.get("route_path") or getattr(scope.get("route"), "path", "other")
        self._metrics.observe(method, route, status, seconds)

        if self._log_all or not _is_routine(method, route, status):
            fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
            ids = {key: scope[key] for key in ("tenant", "job_id", "request_id") if key in scope}
            log.info("Request", extra={"fields": fields | ids})
