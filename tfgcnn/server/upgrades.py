"""Answering a request that offers another protocol as if it had not, which HTTP allows.

Java's HttpClient and `curl --http2` send `Upgrade: h2c` with an ordinary request. httptools stops
at the end of such headers, and uvicorn drops the body. uvicorn's other parser, h11, reads it, but
doubles the cost of a request under load.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class NoUpgradeProtocol(HttpToolsProtocol):
    """Parses such a request a second time, without its Upgrade header."""

    _plain_head = b""  # Set between the two parses.

    def data_received(self, data: bytes) -> None:
        super().data_received(b"")  # It stops the timer of an idle connection.
        while data:
            data = self._parse(data)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and b"upgrade" in dict(self.headers):
            self._plain_head = self._head_without_upgrade()
        else:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._plain_head:
            super().on_message_complete()

    def _parse(self, data: bytes) -> bytes:
        """Returns what has to be parsed again."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as upgrade:
            if head := self._plain_head:  # A CONNECT stops the parser too, and has none.
                self._plain_head = b""
                # The old parser takes nothing more after `Connection: close`.
                self.parser = httptools.HttpRequestParser(self)
                return head + data[upgrade.args[0] :]
        return b""

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join(lines) + b"\r\n\r\n"
