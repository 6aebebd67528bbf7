"""Who may ask: the host, the web origin and the key of every request."""

import hashlib
import hmac
import logging
import re
from collections.abc import Awaitable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from clusterd import logs
from clusterd.access import DEFAULT_TENANT, is_loopback
from clusterd.api.problems import response_of
from clusterd.errors import ForbiddenError, UnauthenticatedError, explained, quoted, unexpected
from clusterd.settings import Settings

log = logging.getLogger(__name__)

# These hold nobody's data, and the page must load before it can ask for a key.
_PUBLIC = re.compile(r"/(health/\w+|docs|openapi\.json|static/.*|favicon\.ico)?")
EXPOSED = [
    "Location",
    "Retry-After",
    "Content-Location",
    "Content-Disposition",
    "X-Request-Id",
    "X-Model-Id",
    "X-Warnings",
]


@lru_cache(maxsize=64)
def _is_loopback_authority(authority: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + authority.decode("latin-1")).hostname or "")
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _is_loopback_socket(address: str, port: int | None) -> bool:
    return port is not None and is_loopback(address)  # a Unix socket has no port, and may have a proxy before it


class AuthMiddleware:
    """Checks each request's host, origin and key, and answers any failure below it with a problem.

    `keys` maps each key to its tenant. Without any, only this machine's own pages and programs are served.
    """

    def __init__(self, app: ASGIApp, settings: Settings, keys: dict[str, str]) -> None:
        self._app, self._origins = app, settings.origins
        self._digests = [(hashlib.sha256(key.encode()).digest(), tenant) for key, tenant in keys.items()]
        # Only allowed origins get this far.
        self._with_cors = CORSMiddleware(
            self._authenticated,
            allow_origin_regex=".*",
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=EXPOSED,
        )

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._handler_of(scope)(scope, receive, send)

    def _handler_of(self, scope: Scope) -> ASGIApp:
        if scope["type"] != "http":
            return self._app if scope["type"] == "lifespan" else WebSocketClose()
        if refusal := self._refusal(scope):
            return response_of(refusal)
        return self._with_cors if b"origin" in scope["header_map"] else self._authenticated

    def _refusal(self, scope: Scope) -> ForbiddenError | None:
        headers = scope["header_map"]
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")

        # Another ASGI server may listen anywhere, and a caller can write any Host, so the socket's address counts.
        # So does the Host, since a web page can point a name of its own at 127.0.0.1.
        local_socket = scope.get("server") or ("", None)
        if not self._digests and not (_is_loopback_socket(*local_socket) and _is_loopback_authority(host)):
            detail = "Without API keys this server answers only to localhost. Set CLUSTERD_API_KEYS to serve others."
            return ForbiddenError("foreign_host", detail)

        if origin is not None and not self._is_allowed(origin.lower(), host.lower()):
            page = quoted(origin.decode("latin-1"), 80)
            detail = f"Pages from {page} may not call this server. Add the origin to CLUSTERD_CORS_ORIGINS."
            return ForbiddenError("origin_not_allowed", detail)
        return None

    def _is_allowed(self, origin: bytes, host: bytes) -> bool:
        scheme, _, authority = origin.partition(b"://")
        is_ours = scheme in (b"http", b"https") and (authority == host or _is_loopback_authority(authority))
        return is_ours or "*" in self._origins or origin.decode("latin-1") in self._origins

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
                with logs.context(request_id=scope["request_id"]):
                    log.exception("A request failed.")
            if "status" not in scope:
                await response_of(known or unexpected())(scope, receive, send)
