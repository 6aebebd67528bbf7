"""Answers a small JSON /predict on the event loop, with none of FastAPI's layers: they take longer than it does.

It calls the same functions as the route, and hands anything else on to the application untouched.
"""

import asyncio
from collections.abc import Awaitable

from starlette.datastructures import State
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clusterd.api.rows import LOOP_BYTES
from clusterd.api.services import Services
from clusterd.core.run import Run
from clusterd.insight.anomalies import has_detector
from clusterd.operations.intake import Body, read_body
from clusterd.operations.predict import predict
from clusterd.schemas.options import PredictOptions
from clusterd.settings import Settings

PATH = "/predict"
# Multiply-adds that take less time than handing them to a thread.
LOOP_WORK = 2_000_000
SERIAL = Run()


def _batch_with_others() -> Awaitable[None]:
    """Lets concurrent requests reach this point too. Running each stage for all in turn keeps its code in the
    CPU's caches, which is worth a quarter more requests a second."""
    return asyncio.sleep(0)


class PredictFastPath:
    """Answers small JSON predicts itself, and passes every other request on."""

    def __init__(self, app: ASGIApp, settings: Settings, state: State) -> None:
        self._app, self._state = app, state
        self._max_bytes = min(LOOP_BYTES, settings.body_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._is_small_predict(scope):
            return await self._app(scope, receive, send)

        scope["route_path"] = PATH  # for the metrics, since no router may see this request
        first = await receive()
        if not first.get("more_body") and (reply := await self._answer(scope, first.get("body", b""))):
            await _batch_with_others()
            fields = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
            await send({"type": "http.response.start", "status": 200, "headers": fields})
            return await send({"type": "http.response.body", "body": reply})

        unread = [first]

        async def from_the_start() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, from_the_start, send)

    def _is_small_predict(self, scope: Scope) -> bool:
        headers = scope["header_map"]
        return (
            (scope["method"], scope["path"], scope["query_string"]) == ("POST", PATH, b"")
            and 0 < int(headers.get(b"content-length", 0)) <= self._max_bytes
            and b"content-encoding" not in headers
        )

    async def _answer(self, scope: Scope, content: bytes) -> bytes | None:
        """Returns the reply, or None if the request would take more than a moment."""
        services: Services = self._state["services"]
        if not (content.startswith(b"{") and services.warm.is_set()):
            return None

        content_type = scope["header_map"].get(b"content-type", b"").decode("latin-1")
        options, rows = read_body(Body(content, content_type, False, [], LOOP_BYTES), PredictOptions)
        if rows is None or options.format != "json" or "explanation" in options.include:
            return None

        await _batch_with_others()
        head = await services.models.head(scope["tenant"], options.model_id)
        model = await services.models.model(head)
        if "anomaly" in options.include and not has_detector(model):
            return None  # the first such request makes it from the training rows
        if len(rows) * model.predictor.row_work >= LOOP_WORK:
            return None
        return predict(head, model, rows, options, SERIAL).content
