"""What every request passes first: who may ask, and the record of what they asked."""

import hashlib
import hmac
import logging
import os
import re
import time
from itertools import count
from urllib.parse import urlsplit

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import logs
from service.access import DEFAULT_TENANT, is_loopback
from service.api.metrics import Metrics
from service.api.problems import response_of
from service.errors import ForbiddenError, UnauthenticatedError, explained, quoted, unexpected
from service.settings import Settings

log = logging.getLogger(__name__)

# These hold nobody's data, and the page must load before it can ask for a key.
_PUBLIC = re.compile(r"/(health/\w+|docs|openapi\.json|static/.*|favicon\.ico)?")
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
EXPOSED = ["Location", "Retry-After", "Content-Location", "Content-Disposition", "X-Request-Id", "X-Model-Id"]


def _hostname(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


class Gate:
    """`keys` maps each key to its tenant. Without any, only this machine's own pages and programs are served."""

    def __init__(self, app: ASGIApp, settings: Settings, keys: dict[str, str], metrics: Metrics) -> None:
        self._app, self._settings, self._metrics = app, settings, metrics
        self._digests = [(hashlib.sha256(key.encode()).digest(), tenant) for key, tenant in keys.items()]
        # Only allowed origins get this far.
        self._with_cors = CORSMiddleware(
            self._authenticated,
            allow_origin_regex=".*",
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=EXPOSED,
        )
        self._id_prefix, self._ids = os.urandom(4).hex().encode(), count()
        self._last_good_host = b"localhost"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        started = time.perf_counter()
        status = 499
        request_id = headers.get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%x" % (self._id_prefix, next(self._ids))
        scope["request_id"], scope["header_map"] = request_id, headers

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = scope["status"] = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        handler = self._refusal(headers) or (self._with_cors if b"origin" in headers else self._authenticated)
        await handler(scope, receive, stamped)
        route = getattr(scope.get("route"), "path", "other")
        seconds = time.perf_counter() - started
        self._metrics.observe(scope["method"], route, status, seconds)
        is_routine = route.startswith("/health") or (status < 400 and (scope["method"] == "GET" or route == "/predict"))
        if self._settings.access_log or not is_routine:
            fields = {"method": scope["method"], "route": route, "status": status, "seconds": round(seconds, 4)}
            log.info(
                "Request",
                extra={
                    "fields": fields
                    | {key: scope[key] for key in ("tenant", "job_id") if key in scope}
                    | {"request_id": request_id.decode()}
                },
            )

    def _refusal(self, headers: dict[bytes, bytes]) -> ASGIApp | None:
        host = headers.get(b"host", b"localhost")
        # A web page can point a name of its own at 127.0.0.1; a key, where there is one, stops it anyway.
        if not self._digests and host != self._last_good_host:
            if not is_loopback(_hostname(host.decode("latin-1"))):
                return response_of(
                    ForbiddenError(
                        "foreign_host",
                        "Without API keys this server answers only to localhost. "
                        "Set CLUSTERD_API_KEYS to serve other names.",
                    )
                )
            self._last_good_host = host
        if b"origin" in headers and not self._is_allowed(
            origin := headers[b"origin"].decode("latin-1").lower(), host.decode("latin-1").lower()
        ):
            return response_of(
                ForbiddenError(
                    "origin_not_allowed",
                    f"Pages from {quoted(origin, 80)} may not call this server. "
                    "Add the origin to CLUSTERD_CORS_ORIGINS.",
                )
            )
        return None

    def _is_allowed(self, origin: str, host: str) -> bool:
        scheme, _, authority = origin.partition("://")
        is_ours = scheme in ("http", "https") and (authority == host or is_loopback(_hostname(authority)))
        return is_ours or not {origin, "*"}.isdisjoint(self._settings.origins)

    def _tenant(self, scope: Scope) -> str | None:
        if not self._digests:
            return DEFAULT_TENANT
        scheme, _, key = scope["header_map"].get(b"authorization", b"").partition(b" ")
        digest = hashlib.sha256(key.strip()).digest()
        matches = [tenant for known, tenant in self._digests if hmac.compare_digest(known, digest)]
        return matches[0] if matches and scheme.lower() == b"bearer" else None

    async def _authenticated(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if tenant := self._tenant(scope):
                scope["tenant"] = tenant
            elif not _PUBLIC.fullmatch(scope["path"]):
                raise UnauthenticatedError(
                    "invalid_key", "This server needs an API key. Send the header Authorization: Bearer <key>."
                )
            await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            if (known := explained(error)) is None:
                with logs.context(request_id=scope["request_id"].decode()):
                    log.exception("A request failed.")
            if "status" not in scope:
                await response_of(known or unexpected())(scope, receive, send)
