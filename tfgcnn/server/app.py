"""The ASGI application: its routes, limits and errors."""

import asyncio
import re
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from tfgcnn.base.log import logger
from tfgcnn.server import connections, protocol
from tfgcnn.server.batcher import Batcher
from tfgcnn.server.protocol import Columns, Inputs, Refusal, Request

MOST_BODY_BYTES = 1 << 20
MOST_WAITING = 512  # Each has a socket, and a process may often open only 1,024 files.
SECONDS_FOR_A_BODY = 30
_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/0*(?P<version>[^/:]+))?(?P<verb>:predict)?"
)
Receive = Callable[[], Awaitable[Mapping[str, Any]]]


class App:
    def __init__(
        self,
        name: str,
        version: int,
        signatures: Mapping[str, Inputs],
        model: Callable[[Request], Columns],
        labels: Sequence[str] = (),
    ) -> None:
        self._name, self._version, self._signatures = name, str(version), signatures
        self._most_texts = protocol.most_texts(labels)
        self._answer = Batcher(model, self._most_texts)
        self._waiting = 0

    async def __call__(
        self, scope: Mapping[str, Any], receive: Receive, send: Callable[[Any], Awaitable[None]]
    ) -> None:
        connection = scope.get("state", {}).get("connection")
        allow = connection.allow if connection else lambda seconds: None
        allow(SECONDS_FOR_A_BODY + 1)  # The 408 comes first.
        try:
            status, body = 200, await self._route(scope, receive, allow)
        except Refusal as refusal:
            status, body = refusal.status, _error(str(refusal))
        except asyncio.CancelledError:
            status, body = 503, _error("The server is stopping. Try again later.")
        except Exception as error:
            logger.error(f"A request failed: {error!r:.500}")
            status, body = 500, _error("The model failed. The server's log says why.")
        allow(connections.SECONDS_TO_READ)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        if connection:
            connection.answered()

    async def _route(
        self, scope: Mapping[str, Any], receive: Receive, allow: Callable[[float | None], None]
    ) -> bytes:
        base = f"/v1/models/{self._name}"
        if not (route := _ROUTE.fullmatch(scope["path"])):
            raise Refusal(404, f"There is no such route. Use GET {base}, or POST {base}:predict.")
        if route["name"] != self._name or route["version"] not in (None, self._version):
            raise Refusal(
                404, f"Servable not found. This server has {base}/versions/{self._version}."
            )
        if scope["method"] != (method := "POST" if route["verb"] else "GET"):
            raise Refusal(405, f"This route takes {method}.")
        if not route["verb"]:
            status = {"error_code": "OK", "error_message": ""}
            version = {"version": self._version, "state": "AVAILABLE", "status": status}
            return protocol.encoded({"model_version_status": [version]})
        body = await _body(receive)
        if self._waiting >= MOST_WAITING:
            raise Refusal(503, f"{MOST_WAITING:,} requests are already waiting. Try again later.")
        self._waiting += 1
        try:
            request = protocol.parse(body, self._signatures, self._most_texts)
            allow(None)
            # After the body, all that can be received is that the client has left.
            answer = self._answer(request)
            left: asyncio.Future[Any] = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
            finally:
                left.cancel()
                unanswered = answer.cancel()
            if unanswered:
                raise Refusal(400, "The client has left.")
            return answer.result()
        finally:
            self._waiting -= 1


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
