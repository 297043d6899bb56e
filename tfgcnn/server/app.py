"""The ASGI application: its routes, limits and errors."""

import asyncio
import re
import time
import zlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from tfgcnn.base.log import logger
from tfgcnn.server import connections, protocol
from tfgcnn.server.metrics import CONTENT_TYPE, Metrics
from tfgcnn.server.protocol import Model, Refusal
from tfgcnn.server.servable import Servable

MOST_BODY_BYTES = 1 << 20
MOST_WAITING = 512  # Each has a socket, and a process may often open only 1,024 files.
SECONDS_FOR_A_BODY = 30
SECONDS_UNWATCHED = 0.1  # Most answers come sooner, and watching a client costs a task.
_MODEL_PATH = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/0*(?P<version>[^/:]+))?(?P<verb>:predict|/metadata)?"
)
_MODEL_ROUTES = {":predict": "predict", "/metadata": "metadata", None: "status"}
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Allow = Callable[[float | None], None]


class App:
    def __init__(self, name: str, version: int, model: Model) -> None:
        self._name, self.metrics = name, Metrics()
        self._waiting = 0
        self.serve(version, model)

    def serve(self, version: int, model: Model) -> None:
        """Gives this model the requests from now on. Any thread may call it."""
        self.servable = Servable(version, model, self.metrics)
        self.metrics.version.set(version)

    async def __call__(
        self, scope: Mapping[str, Any], receive: Receive, send: Callable[[Any], Awaitable[None]]
    ) -> None:
        started = time.perf_counter()
        connection = scope.get("state", {}).get("connection")
        allow = connection.allow if connection else lambda seconds: None
        allow(SECONDS_FOR_A_BODY + 1)  # The 408 comes first.
        route, path = _route(scope["path"])
        try:
            self._check(route, path, scope["method"])
            status, body = 200, await self._answer(route, receive, allow)
        except Refusal as refusal:
            status, body = refusal.status, _error(str(refusal))
        except asyncio.CancelledError:
            status, body = 503, _error("The server is stopping. Try again later.")
        except Exception as error:
            logger.error(f"A request failed: {error!r:.500}")
            status, body = 500, _error("The model failed. The server's log says why.")
        self.metrics.count_request(route, status, time.perf_counter() - started)
        allow(connections.SECONDS_TO_READ)
        kind = CONTENT_TYPE if route == "metrics" and status == 200 else b"application/json"
        headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        if connection:
            connection.answered()

    def _check(self, route: str, path: re.Match[str] | None, method: str) -> None:
        base, version = f"/v1/models/{self._name}", str(self.servable.version)
        if route == "other":
            raise Refusal(404, f"There is no such route. Use GET {base}, or POST {base}:predict.")
        if path and (path["name"] != self._name or path["version"] not in (None, version)):
            raise Refusal(404, f"Servable not found. This server has {base}/versions/{version}.")
        if method != (wanted := "POST" if route == "predict" else "GET"):
            raise Refusal(405, f"This route takes {wanted}.")

    async def _answer(self, route: str, receive: Receive, allow: Allow) -> bytes:
        servable = self.servable
        if route == "predict":
            servable.in_flight += 1
            try:
                return await self._predict(servable, receive, allow)
            finally:
                servable.in_flight -= 1
        if route == "metrics":
            return self.metrics.text()
        found = servable.metadata(self._name) if route == "metadata" else servable.status()
        return protocol.encoded(found)

    async def _predict(self, servable: Servable, receive: Receive, allow: Allow) -> bytes:
        body = await _body(receive)
        if self._waiting >= MOST_WAITING:
            raise Refusal(503, f"{MOST_WAITING:,} requests are already waiting. Try again later.")
        self._waiting += 1
        try:
            answer = servable.predict(body)
            allow(None)
            return await _unless_the_client_leaves(answer, receive)
        finally:
            self._waiting -= 1


def _route(path: str) -> tuple[str, re.Match[str] | None]:
    """The route's name, which is also its label in the metrics, and the parts of a model's path."""
    if parts := _MODEL_PATH.fullmatch(path):
        return _MODEL_ROUTES[parts["verb"]], parts
    return "metrics" if path == "/metrics" else "other", None


async def _unless_the_client_leaves(answer: "asyncio.Future[bytes]", receive: Receive) -> bytes:
    watching: list[asyncio.Task[None]] = []

    async def watch() -> None:
        await receive()  # After the body, all that can be received is that the client has left.
        if not answer.done():
            answer.set_exception(Refusal(400, "The client has left."))

    loop = asyncio.get_running_loop()
    timer = loop.call_later(SECONDS_UNWATCHED, lambda: watching.append(loop.create_task(watch())))
    try:
        return await answer
    finally:
        timer.cancel()
        for task in watching:
            task.cancel()


async def _body(receive: Receive) -> bytes:
    body, more = b"", True
    try:
        async with asyncio.timeout(SECONDS_FOR_A_BODY):
            while more and len(body) <= MOST_BODY_BYTES:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise Refusal(400, "The client has left.")
                body, more = body + message.get("body", b""), message.get("more_body", False)
        if not more and body.startswith(b"\x1f\x8b"):
            body = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, MOST_BODY_BYTES + 1)
    except TimeoutError:
        raise Refusal(408, f"The body did not arrive within {SECONDS_FOR_A_BODY} s.") from None
    except zlib.error:
        raise Refusal(400, "The body is a damaged gzip stream.") from None
    if len(body) > MOST_BODY_BYTES:
        raise Refusal(413, f"The body is over {MOST_BODY_BYTES:,} bytes. Send fewer texts.")
    return body


def _error(message: str) -> bytes:
    return protocol.encoded({"error": message})
