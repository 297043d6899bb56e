"""Closing the connections whose clients keep the server waiting."""

import asyncio
import sys
import time
from collections.abc import Callable
from typing import Any

SECONDS_FOR_HEADERS = 10
SECONDS_TO_READ = 60
MOST_UNREAD_BYTES = 1 << 28
_MOST_CONNECTIONS = 4096
SPARE_FILES = 128  # For the process's own, and for sockets that are being opened or closed.


def most_connections() -> int:
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if files == resource.RLIM_INFINITY:
        return _MOST_CONNECTIONS
    return min(max(files - SPARE_FILES, files // 4), _MOST_CONNECTIONS)


class Connections:
    """A server's connections.

    Attributes:
        deadlines: of those that wait for their client, the longest wait first.
    """

    def __init__(self, most: int) -> None:
        self.most = most
        self.open: set[Connection] = set()
        self.deadlines: dict[Connection, float] = {}

    def make_room(self) -> None:
        while len(self.open) > self.most and self.deadlines:
            next(iter(self.deadlines)).drop()

    def drop_late(self) -> None:
        """Also drops the oldest unread answers, while they hold too much memory."""
        now, unread = time.monotonic(), 0
        for connection, deadline in reversed(list(self.deadlines.items())):
            size = connection.unread_bytes
            if now >= deadline or (size and unread and unread + size > MOST_UNREAD_BYTES):
                connection.drop()
            else:
                unread += size


class Connection(asyncio.Protocol):
    """Stands between a socket and uvicorn's protocol, which waits for a request without end.

    A request finds it as `scope["state"]["connection"]`. Arriving bytes never extend a deadline.
    """

    def __init__(self, group: Connections, http: Callable[..., asyncio.Protocol], **how: Any):
        self._group = group
        self._http = http(**{**how, "app_state": {"connection": self}})

    @property
    def unread_bytes(self) -> int:
        return self._transport.get_write_buffer_size()

    def allow(self, seconds: float | None) -> None:
        """Gives the client this long for its next step. None means that it is the server's turn."""
        self._group.deadlines.pop(self, None)
        if seconds is not None and self in self._group.open:
            self._group.deadlines[self] = time.monotonic() + seconds

    def answered(self) -> None:
        if self in self._group.open and not self.unread_bytes:
            self.allow(SECONDS_FOR_HEADERS)

    def drop(self) -> None:
        self._forget()
        self._transport.abort()  # `close` would wait for the client to read.

    def _forget(self) -> None:
        self._group.open.discard(self)
        self._group.deadlines.pop(self, None)

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._http.connection_made(transport)
        self._group.open.add(self)
        self.allow(SECONDS_FOR_HEADERS)
        self._group.make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
