"""Ends the upload of a request that was refused before all of its body had come.

Many clients read the reply only once they can write no more, and uvicorn would discard an endless body for ever.
Closing at once would be no better: other clients report the broken connection in place of the reply. So, as in
nginx's lingering close, the reply goes out, the body gets a few seconds to end, and then the connection is closed.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

LINGER_SECONDS = 5
# Discarding a body up to this size costs less than a new connection.
SMALL_BYTES = 2**20


def _may_be_long(headers: dict[bytes, bytes]) -> bool:
    return b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > SMALL_BYTES


class _Upload:
    """One request's two channels, with a note of whether its body has ended."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._has_ended = False

    async def receive(self) -> Message:
        message = await self._receive()
        self._has_ended = not message.get("more_body")
        return message

    async def send(self, message: Message) -> None:
        if self._has_ended or message.get("more_body"):
            await self._send(message)
        elif message["type"] == "http.response.start":
            await self._send({**message, "headers": [*message["headers"], (b"connection", b"close")]})
        else:
            await self._send({**message, "more_body": True})
            await self._discard_body()
            await self._send({"type": "http.response.body"})

    async def _discard_body(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while not self._has_ended:
                    await self.receive()


class LingeringCloseMiddleware:
    """Closes the connection after a reply that was sent in the middle of a long body."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http" and _may_be_long(scope["header_map"]):
            upload = _Upload(receive, send)
            receive, send = upload.receive, upload.send
        return self._app(scope, receive, send)
