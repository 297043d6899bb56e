"""uvicorn, with limits on its connections."""

import functools
import socket
from typing import Any

import uvicorn

from tfgcnn.server.app import App
from tfgcnn.server.connections import SPARE_FILES, Connection, Connections, most_connections
from tfgcnn.server.upgrades import NoUpgradeProtocol

_SECONDS_TO_FINISH = 30


class HttpServer(uvicorn.Server):
    def __init__(self, app: App) -> None:
        self.connections = Connections(most_connections())
        http: Any = functools.partial(Connection, self.connections, NoUpgradeProtocol)
        # asyncio accepts a whole backlog at once, before any connection can be closed to make room.
        settings = uvicorn.Config(
            app, http=http, backlog=SPARE_FILES // 8, lifespan="off", ws="none", log_level="error",
            access_log=False, proxy_headers=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )  # fmt: skip
        super().__init__(settings)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(socket.SOMAXCONN)  # The system's own queue can be long.

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second."""
        if counter % 5 == 0:
            self.connections.drop_late()
        return await super().on_tick(counter)
